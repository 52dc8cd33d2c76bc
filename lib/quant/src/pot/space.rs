//! A model's search space, and the points that a search should try before it guesses.

use std::collections::BTreeSet;

use muster_formats::jsonl::{Object, object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ignored::Ignored;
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

    /// The `space`, `baseline`, `preset` and `first` of a study's config. `inputs` is the one value of [`INPUTS`].
    pub fn space_and_points(&self, quantiser: &Quantiser, inputs: &str) -> Result<Object> {
        let mut ignored = BTreeSet::new();
        for entry in &self.ignored {
            ignored.extend(entry.nodes(quantiser)?);
        }
        let ranked = quantiser.statistics.ranking.iter().map(|ranked| &*ranked.layer);
        let ranked: Vec<&str> = ranked.filter(|&name| !ignored.contains(name)).collect();
        if ranked.is_empty() {
            return Err(Error::AllIgnored);
        }
        let singles = if self.varies(Topic::Layer) { ranked.len().min(SINGLE_LAYERS) } else { 0 };
        let mut space = self.parameters(quantiser, inputs);
        let layer = |name: &str, ways: &[Precision]| (format!("{LAYER_PREFIX}{name}"), choice(ways));
        space.extend(ranked[..singles].iter().map(|name| layer(name, &PRECISIONS)));
        space.extend(ignored.iter().map(|name| layer(name, &[Precision::Float])));
        let others = if singles > 0 { ranked.len() - singles } else { 0 };
        space.insert("float_layers".to_owned(), json!({"type": "int", "low": 0, "high": others}));

        let presets = Presets { base: &self.base, ranked, singles };
        // Presets that differ only in what is not searched fall together.
        let mut points: Vec<Object> = Vec::new();
        for point in presets.all().iter().map(|preset| nearest_point(preset, &space)) {
            if !points.contains(&point) {
                points.push(point);
            }
        }
        let mut baseline = nearest_point(&presets.in_float(presets.ranked.len()), &space);
        baseline.get_mut("products").into_iter().for_each(|products| *products = json!(Precision::Float));
        Ok(object(json!({"space": space, "baseline": baseline, "preset": points[0], "first": points[1..]})))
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

/// The settings that are tried first.
struct Presets<'a> {
    base: &'a Settings,
    /// The most sensitive first.
    ranked: Vec<&'a str>,
    /// How many of them have a parameter of their own.
    singles: usize,
}

impl Presets<'_> {
    fn in_float(&self, count: usize) -> Settings {
        let way = |place| if place < count { Precision::Float } else { Precision::Int8 };
        let layers = (0..self.singles).map(|place| (self.ranked[place].to_owned(), way(place))).collect();
        Settings { layers, float_layers: count.saturating_sub(self.singles), ..self.base.clone() }
    }

    /// The base, then single changes to it. Some keep layers in float, so that a short search finds something accurate.
    fn all(&self) -> Vec<Settings> {
        let count = self.ranked.len();
        let base = || self.in_float(0);
        let most = if self.singles > 0 { count - 1 } else { 0 };
        let in_float = |layers: usize| self.in_float(layers.min(most));
        vec![
            base(),
            Settings { weight_bits: 8, ..base() },
            in_float(1),
            in_float(count / 2),
            Settings { range_estimator: Estimator::Quantile, ..base() },
            Settings { products: Precision::Int8, ..base() },
            in_float(count.div_ceil(8).max(2)),
            Settings { matmul_outputs: Precision::Int8, ..base() },
            in_float(count - 1),
            Settings { range_estimator: Estimator::MinMax, ..base() },
            Settings { range_estimator: Estimator::MeanMinMax, ..base() },
            in_float(count / 4),
            Settings { granularity: Granularity::PerTensor, ..base() },
            in_float(count * 3 / 4),
            Settings { between_layers: Precision::Float, ..base() },
        ]
    }
}
