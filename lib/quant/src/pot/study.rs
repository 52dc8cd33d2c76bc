//! The config of the study that searches one model's settings, and the metric that it must keep.

use muster_formats::jsonl::{Object, object};
use muster_formats::spelling;
use serde_json::{Value, json};

use super::PotConfig;
use super::presets::Aim;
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
    /// pass that. Then it tells why another stands in.
    pub fn choose_metric(
        &mut self,
        runtime: &Runtime,
        evaluation: Evaluation<'_>,
        float: &Model,
        data: &Samples,
        test: Option<&Samples>,
    ) -> Result<Option<String>> {
        if self.metric.as_deref().is_none_or(|name| name == PERPLEXITY) {
            // A language model's outputs are too large to go through the other metrics for nothing.
            let report = evaluation.run(runtime, float, &data.at_most(TRIED_SAMPLES))?;
            let foresees =
                report.get(PERPLEXITY).is_some_and(|own| 2.0 * own < report.of_constant[PERPLEXITY]);
            if foresees && (self.metric.is_some() || report.get("accuracy").is_none()) {
                self.metric = Some(PERPLEXITY.to_owned());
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
        let percent = self.accuracy_loss.or(self.written["optimizer"]["params"]["accuracy_loss"].as_f64());
        let unseen = (percent.unwrap_or(1.0) / 100.0).min(SURELY_SEEN);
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
        let other = if report.likeness.classifies() { "agreement" } else { "fidelity" };
        let metric = if flaw.is_some() { other } else { wanted }.to_owned();
        if let Some(few) = test.map(|test| test.at_most(TRIED_SAMPLES))
            && !evaluation.run(runtime, float, &few)?.metrics.contains_key(&metric)
        {
            return Err(Problem::NoMetric(metric).at(&few.path));
        }
        let note = flaw.map(|flaw| format!("{flaw}, so {other} with the float model stands in for {wanted}"));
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
