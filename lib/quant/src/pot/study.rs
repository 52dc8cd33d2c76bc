//! The config of the study that searches one model's settings, and the metric that it must keep.

use muster_formats::jsonl::{Object, object};
use muster_formats::spelling;
use serde_json::{Value, json};

use super::PotConfig;
use super::margin::margin;
use super::presets::Aim;
use crate::onnx::graph::Index;
use crate::onnx::proto::Node;
use crate::{
    Error, Evaluation, Harm, LIKENESS, Model, PERPLEXITY, Problem, Quantiser, Reference, Result, Runtime,
    Samples,
};

const USUAL_TRIALS: u64 = 30;
const OF_LABELS: [&str; 3] = ["accuracy", "top5", "r2"];
/// However much loss is allowed, a metric serves if a constant answer would lose more than this share.
const SURELY_SEEN: f64 = 0.05;
/// Of the test samples, to show a wrong name, shape or label before the search.
const TRIED_SAMPLES: usize = 16;
const SIZE: &str = "size_bytes";

/// Scores for classes are a layer's outputs. An embedding that is normalised, or pooled by a mask, can look like them.
fn comes_from_a_layer(output: &str, model: &Model) -> bool {
    let index = Index::new(model.graph());
    let is_constant = |name: &str| {
        index.constant(name).is_some()
            || index.producer(name).is_some_and(|node| node.operator() == "Constant")
    };
    let before = |node: &&Node| {
        let mut variables = node.input.iter().filter(|input| !is_constant(input));
        let first = variables.next()?;
        let mixes = matches!(node.operator(), "Add" | "Sub" | "Mul" | "Div") && variables.next().is_some();
        let normalises = matches!(node.operator(), "LayerNormalization" | "LpNormalization" | "Tanh");
        index.producer(first).filter(|_| !mixes && !normalises)
    };
    let way = std::iter::successors(index.producer(output), before);
    way.take(model.graph().node.len()).any(|node| matches!(node.operator(), "MatMul" | "Gemm" | "Conv"))
}

impl PotConfig {
    /// Refuses a `metric` that an [`Evaluation`] does not give, and takes POT's names for those that it does.
    pub fn require_built_in_metric(&mut self) -> Result<()> {
        let known = [&OF_LABELS[..], &LIKENESS, &[PERPLEXITY]].concat();
        match self.metric.as_deref() {
            Some("accuracy@top1") => self.metric = Some("accuracy".to_owned()),
            Some("accuracy@top5") => self.metric = Some("top5".to_owned()),
            Some(name) if !known.contains(&name) => {
                return Err(Error::UnknownMetric {
                    name: name.into(),
                    advice: spelling::advice(name, known),
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs the `float` model to settle `metric`: the one that is set or that the labels give, unless any model would
    /// pass that. Then it tells why another stands in. The search's margin follows from the metric and the samples.
    pub fn choose_metric(
        &mut self,
        runtime: &Runtime,
        evaluation: Evaluation<'_>,
        float: &Model,
        data: &Samples,
        test: Option<&Samples>,
    ) -> Result<Option<String>> {
        let percent = self.accuracy_loss.or(self.written["optimizer"]["params"]["accuracy_loss"].as_f64());
        let percent = percent.unwrap_or(1.0);
        let searched = self.subset(&data.divide(test)?.search).count();
        if self.metric.as_deref().is_none_or(|name| name == PERPLEXITY) {
            // A language model's outputs are too large to go through the other metrics for nothing.
            let report = evaluation.run(runtime, float, &data.at_most(TRIED_SAMPLES))?;
            let foresees =
                report.get(PERPLEXITY).is_some_and(|own| 2.0 * own < report.of_constant[PERPLEXITY]);
            if foresees && (self.metric.is_some() || report.get("accuracy").is_none()) {
                self.metric = Some(PERPLEXITY.to_owned());
                self.margin = Some(margin(percent, PERPLEXITY, searched, &report));
                return Ok(None);
            }
        }
        let evaluation = Evaluation { reference: Some(Reference::Itself), ..evaluation };
        let report = evaluation.run(runtime, float, &self.subset(data))?;
        if !report.likeness.varies() {
            return Err(float.fault(Problem::ConstantOutput));
        }
        let has = |name: &str| report.metrics.contains_key(name);
        let wanted = self.metric.as_deref().unwrap_or(if has("r2") { "r2" } else { "accuracy" });
        let unseen = (percent / 100.0).min(SURELY_SEEN);
        let flaw = match (report.get(wanted), report.of_constant.get(wanted)) {
            (None, _) if OF_LABELS.contains(&wanted) && !has("accuracy") && !has("r2") => {
                Some("the samples have no \"label\"".to_owned())
            }
            (None, _) => Some(format!("these outputs and samples have no {wanted}")),
            (Some(own), Some(&constant)) if wanted == PERPLEXITY || constant >= own - own.abs() * unseen => {
                Some(format!("the float model's {wanted} is {own:.4}, and a constant answer's {constant:.4}"))
            }
            _ => None,
        };
        let classifies =
            report.likeness.classifying_output().is_some_and(|name| comes_from_a_layer(name, float));
        let other = if classifies { "agreement" } else { "fidelity" };
        let metric = if flaw.is_some() { other } else { wanted }.to_owned();
        if let Some(few) = test.map(|test| test.at_most(TRIED_SAMPLES))
            && !evaluation.run(runtime, float, &few)?.metrics.contains_key(&metric)
        {
            return Err(Problem::NoMetric(metric).at(&few.path));
        }
        let note = flaw.map(|flaw| format!("{flaw}, so {other} with the float model stands in for {wanted}"));
        self.margin = Some(margin(percent, &metric, searched, &report));
        self.metric = Some(metric);
        Ok(note)
    }

    /// The keys that a study reads, with the model's space, baseline and presets. Its parameter
    /// [`INPUTS`](crate::INPUTS) ties it to these statistics and this `data`.
    pub fn study(&self, quantiser: &Quantiser, data: Option<&Samples>) -> Result<Object> {
        let written = &self.written;
        let mut params = written["optimizer"]["params"].as_object().cloned().unwrap_or_default();
        let is_given = |key: &&str| !written[*key].is_null() || params.contains_key(*key);
        if let Some(key) = ["space", "objective", "baseline", "preset", "first"].into_iter().find(is_given) {
            return Err(Problem::ComesFromModel(key).at(&self.path));
        }
        params.retain(|key, _| !matches!(key.as_str(), "benchmark" | "eval_subset_size" | "minimize"));
        params.extend(self.minimises_size.then(|| ("minimize".to_owned(), json!(SIZE))));
        params.insert("metrics".to_owned(), json!([{"name": self.metric.as_deref().unwrap_or("accuracy")}]));
        params.extend(self.accuracy_loss.map(|loss| ("accuracy_loss".to_owned(), json!(loss))));
        self.margin
            .into_iter()
            .for_each(|margin| _ = params.entry("accuracy_margin").or_insert(json!(margin)));
        params.extend(self.max_trials.map(|trials| ("max_trials".to_owned(), json!(trials))));
        if !params.get("max_minutes").is_some_and(|minutes| minutes.as_f64() > Some(0.0)) {
            params.entry("max_trials").or_insert(json!(USUAL_TRIALS));
        }
        let mut study = object(json!({"optimizer": {"name": "Tpe", "params": params}}));
        if let name @ Value::String(_) = &written["model"]["model_name"] {
            study.insert("model".to_owned(), json!({"model_name": name}));
        }
        study.extend(written.get("constraints").map(|given| ("constraints".to_owned(), given.clone())));
        let inputs =
            quantiser.statistics.fingerprint ^ data.map_or(0, |data| self.subset(data).fingerprint());
        let aim = Aim {
            harm: Harm::suiting(self.metric.as_deref().unwrap_or("accuracy")),
            minds_size: self.minimises_size || !written["constraints"][SIZE].is_null(),
            is_portable: self.is_portable,
        };
        study.extend(self.scope.space_and_points(quantiser, &format!("{inputs:016x}"), aim)?);
        Ok(study)
    }
}
