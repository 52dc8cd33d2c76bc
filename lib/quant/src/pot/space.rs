//! A model's search space.

use std::collections::BTreeSet;

use muster_formats::jsonl::{Object, object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ignored::Ignored;
use super::presets::{Aim, ModelKind, Presets};
use crate::fusion::residual_sums;
use crate::network::{Kind, Unit};
use crate::settings::LAYER_PREFIX;
use crate::{Error, Estimator, Granularity, INPUTS, Mode, Precision, Quantiser, Result, Settings};

/// This many of the most sensitive layers get a parameter each. One count stands for all the others, since a search
/// of some dozen trials cannot learn a hundred switches.
const SINGLE_LAYERS: usize = 6;
const PRECISIONS: [Precision; 2] = [Precision::Int8, Precision::Float];
const MODES: [Mode; 2] = [Mode::Symmetric, Mode::Asymmetric];

/// An entry of POT's `tuning_scope`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Layer,
    RangeEstimator,
    Mode,
    Granularity,
    Bits,
}

/// What is searched.
pub struct Scope {
    /// What varies, if not everything. The rest stays as in `base`.
    pub topics: Option<Vec<Topic>>,
    /// The fully quantised model.
    pub base: Settings,
    pub estimators: Vec<Estimator>,
    pub outlier_probs: Vec<f64>,
    pub ignored: Vec<Ignored>,
}

fn choice(choices: impl serde::Serialize) -> Value {
    json!({"type": "categorical", "choices": choices})
}

impl Scope {
    fn varies(&self, topic: Topic) -> bool {
        self.topics.as_ref().is_none_or(|topics| topics.contains(&topic))
    }

    /// The `space`, `baseline`, `preset`, `first` and `labels` of a study's config. `inputs` is the one value of [`INPUTS`].
    pub fn space_and_points(&self, quantiser: &Quantiser, inputs: &str, aim: Aim) -> Result<Object> {
        let mut ignored = BTreeSet::new();
        for entry in &self.ignored {
            ignored.extend(entry.nodes(quantiser)?);
        }
        let ranked = quantiser.statistics.ranked(aim.harm).into_iter().map(|ranked| &*ranked.layer);
        let ranked: Vec<&str> = ranked.filter(|&name| !ignored.contains(name)).collect();
        if ranked.is_empty() {
            return Err(Error::AllIgnored);
        }
        let kind = ModelKind::of(quantiser);
        let singles = if self.varies(Topic::Layer) { ranked.len().min(SINGLE_LAYERS) } else { 0 };
        let mut space = self.parameters(quantiser, inputs);
        let spared = self.add_schemes(&mut space, quantiser, kind, aim);
        let layer = |name: &str, ways: &[Precision]| (format!("{LAYER_PREFIX}{name}"), choice(ways));
        space.extend(
            ranked[..singles].iter().map(|name| layer(name, &[&[Precision::Int8], &spared[..]].concat())),
        );
        space.extend(ignored.iter().map(|name| layer(name, &[Precision::Float])));
        let others = if singles > 0 { ranked.len() - singles } else { 0 };
        space.insert("float_layers".to_owned(), json!({"type": "int", "low": 0, "high": others}));

        let presets = Presets { base: &self.base, ranked, singles };
        // Presets that differ only in what is not searched fall together.
        let mut points: Vec<Object> = Vec::new();
        for point in presets.all(kind, aim).iter().map(|preset| nearest_point(preset, &space)) {
            if !points.contains(&point) {
                points.push(point);
            }
        }
        let mut baseline = nearest_point(&presets.float(), &space);
        baseline.get_mut("products").into_iter().for_each(|products| *products = json!(Precision::Float));
        let mut study =
            object(json!({"space": space, "baseline": baseline, "preset": points[0], "first": points[1..]}));
        if self.topics.is_none() && ignored.is_empty() {
            let recipes = presets.recipes(kind, aim).into_iter();
            let labels =
                recipes.map(|(name, recipe)| (name.to_owned(), nearest_point(&recipe, &space).into()));
            study.insert("labels".to_owned(), Value::Object(labels.collect()));
        }
        Ok(study)
    }

    /// Adds the parameters of the other schemes that can pay, and returns the ways to spare a layer.
    fn add_schemes(
        &self,
        space: &mut Object,
        quantiser: &Quantiser,
        kind: ModelKind,
        aim: Aim,
    ) -> Vec<Precision> {
        use Precision::{Dynamic, Float, Int8, Static, Weights4, Weights8};
        let (statistics, network) = (&quantiser.statistics, &quantiser.network);
        // A convolution is only faster when it is static.
        let (schemes, spared) = match kind {
            _ if !self.varies(Topic::Layer) => (vec![], vec![Float]),
            ModelKind::Convolutional if !aim.minds_size => (vec![], vec![Float]),
            ModelKind::Convolutional => (vec![Static, Weights8, Weights4], vec![Float, Weights8]),
            ModelKind::Dense | ModelKind::Transformer => {
                (vec![Static, Dynamic, Weights8, Weights4], vec![Float, Weights8, Dynamic])
            }
        };
        let can_fuse =
            !statistics.checks.fused.is_empty() || (kind != ModelKind::Convolutional && !schemes.is_empty());
        let flag = json!([false, true]);
        for (name, matters, choices) in [
            ("ranking", true, json!([aim.harm])),
            ("scheme", !schemes.is_empty(), json!(schemes)),
            ("spared_layers", spared.len() > 1, json!(spared)),
            ("embeddings", self.varies(Topic::Layer) && !network.tables.is_empty(), json!([Float, Int8])),
            (
                "smoothing",
                self.varies(Topic::RangeEstimator) && !statistics.smoothing.is_empty(),
                flag.clone(),
            ),
            ("fused", can_fuse && !aim.is_portable, flag.clone()),
            ("separate_norms", !residual_sums(network.model.graph()).is_empty(), flag),
        ] {
            matters.then(|| space.insert(name.to_owned(), choice(choices)));
        }
        spared
    }

    /// The parameters that matter to this model, but for those of its layers.
    fn parameters(&self, quantiser: &Quantiser, inputs: &str) -> Object {
        let widest = quantiser.widest();
        let has = |kind: Kind| widest.units.values().any(|unit| unit.kind == kind);
        let is_inner_matmul = |unit: &&Unit| {
            unit.layer().is_some_and(|layer| !layer.is_convolution)
                && widest.integer_outputs.contains(&*unit.output)
        };
        let base = self.base.to_params();
        let mut space = object(json!({INPUTS: choice([inputs])}));
        let mut add = |name: &str, topic, choices: Value| {
            let choices = if self.varies(topic) { choices } else { json!([base[name]]) };
            space.insert(name.to_owned(), choice(choices));
        };
        add("granularity", Topic::Granularity, json!([Granularity::PerChannel, Granularity::PerTensor]));
        add("weight_bits", Topic::Bits, json!([7, 8]));
        add("activation_mode", Topic::Mode, json!(MODES));
        add("range_estimator", Topic::RangeEstimator, json!(self.estimators));
        for (name, matters) in [
            ("matmul_outputs", has(Kind::Product) || widest.units.values().any(is_inner_matmul)),
            ("products", has(Kind::Product)),
            ("between_layers", has(Kind::Arithmetic)),
        ] {
            matters.then(|| add(name, Topic::Layer, json!(PRECISIONS)));
        }
        add("weight_mode", Topic::Mode, json!(MODES));
        add("outlier_prob", Topic::RangeEstimator, json!(self.outlier_probs));
        if !quantiser.network.allows_scales_per_channel() {
            space["granularity"] = choice([Granularity::PerTensor]);
        }
        only_when(&mut space, "weight_mode", "granularity", json!(Granularity::PerTensor));
        only_when(&mut space, "outlier_prob", "range_estimator", json!(Estimator::Quantile));
        space.insert("bias_correction".to_owned(), choice([true, false]));
        space
    }
}

/// Makes a parameter depend on its parent's `value`, or drops it if the parent never has that.
fn only_when(space: &mut Object, name: &str, parent: &str, value: Value) {
    match space[parent]["choices"].as_array().is_some_and(|choices| choices.contains(&value)) {
        true => space[name]["when"] = json!({parent: value}),
        false => _ = space.shift_remove(name),
    }
}

/// Where `space` lacks a value of the `settings`, its first choice stands in.
fn nearest_point(settings: &Settings, space: &Object) -> Object {
    let params = settings.to_params();
    let within = |name: &String, domain: &Value| match (params.get(name), domain["choices"].as_array()) {
        (Some(value), Some(choices)) if choices.contains(value) => value.clone(),
        (_, Some(choices)) => choices[0].clone(),
        (value, None) => value.cloned().unwrap_or_default(),
    };
    space.iter().map(|(name, domain)| (name.clone(), within(name, domain))).collect()
}
