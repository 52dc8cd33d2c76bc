//! A model's search space, and the points that a search should try before it guesses.

use std::collections::{BTreeMap, BTreeSet};

use muster_formats::jsonl::{Object, object};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::network::{Kind, Reach};
use crate::settings::{Estimator, Granularity, INPUTS, LAYER_PREFIX, Mode, Precision, Settings};
use crate::{Error, Quantiser, Result};

/// This many of the most sensitive layers get a parameter each. One count stands for all the others, since a search
/// of some dozen trials cannot learn a hundred switches.
const SINGLE_LAYERS: usize = 6;

/// An entry of POT's `tuning_scope`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Topic {
    Layer,
    RangeEstimator,
    Mode,
    Granularity,
    Bits,
}

/// What is searched.
#[derive(Clone, Debug)]
pub struct Scope {
    /// What varies. The rest stays as in `base`.
    pub topics: Vec<Topic>,
    /// The fully quantised model.
    pub base: Settings,
    /// The estimators to try.
    pub estimators: Vec<Estimator>,
    /// The shares of outliers to try.
    pub outlier_probs: Vec<f64>,
    /// Nodes that always stay in float.
    pub ignored: BTreeSet<String>,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            topics: vec![Topic::Layer, Topic::RangeEstimator, Topic::Mode, Topic::Granularity, Topic::Bits],
            base: Settings::default(),
            estimators: vec![Estimator::Mse, Estimator::MinMax, Estimator::MeanMinMax, Estimator::Quantile],
            outlier_probs: vec![1e-3, 1e-4, 1e-5, 1e-6],
            ignored: BTreeSet::new(),
        }
    }
}

fn choice(choices: impl serde::Serialize) -> Value {
    json!({"type": "categorical", "choices": choices})
}

impl Quantiser<'_> {
    /// The `space`, `baseline`, `preset` and `first` of a study's config. `inputs` is the one value of [`INPUTS`].
    pub fn study(&self, scope: &Scope, inputs: &str) -> Result<Object> {
        let ranked = self.statistics.ranking.iter().map(|ranked| &*ranked.layer);
        let ranked: Vec<&str> = ranked.filter(|&name| !scope.ignored.contains(name)).collect();
        if ranked.is_empty() {
            return Err(Error::Settings("every layer is ignored; take some out of \"ignored\"".to_owned()));
        }
        let ladder = Ladder {
            scope,
            singles: if scope.topics.contains(&Topic::Layer) { ranked.len().min(SINGLE_LAYERS) } else { 0 },
            ranked,
        };
        let space = self.parameters(&ladder, inputs);
        // Presets that differ only in what is not searched fall together.
        let point = |settings: Settings| -> Object {
            let params = settings.to_params();
            let within =
                |name: &String, domain: &Value| match (params.get(name), domain["choices"].as_array()) {
                    (Some(value), Some(choices)) if choices.contains(value) => value.clone(),
                    (_, Some(choices)) => choices[0].clone(),
                    (value, None) => value.cloned().unwrap_or_default(),
                };
            space.iter().map(|(name, domain)| (name.clone(), within(name, domain))).collect()
        };
        let mut points: Vec<Object> = Vec::new();
        for params in ladder.presets().into_iter().map(point) {
            if !points.contains(&params) {
                points.push(params);
            }
        }
        let mut baseline = point(ladder.rung(ladder.ranked.len()));
        baseline.get_mut("products").into_iter().for_each(|products| *products = json!(Precision::Float));
        Ok(object(json!({"space": space, "baseline": baseline, "preset": points[0], "first": points[1..]})))
    }

    fn parameters(&self, ladder: &Ladder<'_>, inputs: &str) -> Object {
        let (scope, base) = (ladder.scope, ladder.scope.base.to_params());
        let widest = self.place(|_| true, &self.faulty, Reach::WIDEST);
        let has = |kind: Kind| widest.units.iter().any(|unit| unit.kind == kind);
        let has_matmul = has(Kind::Product)
            || widest.units.iter().any(|unit| {
                unit.layer().is_some_and(|layer| !layer.is_convolution)
                    && widest.integer_outputs.contains(&*unit.output)
            });
        let (ways, modes) =
            (json!([Precision::Int8, Precision::Float]), json!([Mode::Symmetric, Mode::Asymmetric]));
        let mut space = Object::from_iter([(INPUTS.to_owned(), choice([inputs]))]);
        for (name, topic, choices, matters) in [
            (
                "granularity",
                Topic::Granularity,
                json!([Granularity::PerChannel, Granularity::PerTensor]),
                true,
            ),
            ("weight_bits", Topic::Bits, json!([7, 8]), true),
            ("activation_mode", Topic::Mode, modes.clone(), true),
            ("range_estimator", Topic::RangeEstimator, json!(scope.estimators), true),
            ("matmul_outputs", Topic::Layer, ways.clone(), has_matmul),
            ("products", Topic::Layer, ways.clone(), has(Kind::Product)),
            ("between_layers", Topic::Layer, ways.clone(), has(Kind::Arithmetic)),
        ] {
            let choices = if scope.topics.contains(&topic) { choices } else { json!([base[name]]) };
            space.extend(matters.then(|| (name.to_owned(), choice(choices))));
        }
        if !self.network.allows_scales_per_channel() {
            space["granularity"] = choice([Granularity::PerTensor]);
        }
        for (name, topic, choices, parent, value) in [
            ("weight_mode", Topic::Mode, modes, "granularity", json!(Granularity::PerTensor)),
            (
                "outlier_prob",
                Topic::RangeEstimator,
                json!(scope.outlier_probs),
                "range_estimator",
                json!(Estimator::Quantile),
            ),
        ] {
            if space[parent]["choices"].as_array().is_some_and(|choices| choices.contains(&value)) {
                let mut domain =
                    choice(if scope.topics.contains(&topic) { choices } else { json!([base[name]]) });
                domain["when"] = json!({parent: value});
                space.insert(name.to_owned(), domain);
            }
        }
        space.insert("bias_correction".to_owned(), choice([true, false]));
        space.extend(
            ladder.ranked[..ladder.singles]
                .iter()
                .map(|name| (format!("{LAYER_PREFIX}{name}"), choice(&ways))),
        );
        space.extend(
            scope.ignored.iter().map(|name| (format!("{LAYER_PREFIX}{name}"), choice([Precision::Float]))),
        );
        let others = if ladder.singles > 0 { ladder.ranked.len() - ladder.singles } else { 0 };
        space.insert("float_layers".to_owned(), json!({"type": "int", "low": 0, "high": others}));
        space
    }
}

/// Models with more and more of the sensitive layers in float.
struct Ladder<'a> {
    scope: &'a Scope,
    /// The most sensitive first.
    ranked: Vec<&'a str>,
    singles: usize,
}

impl Ladder<'_> {
    fn rung(&self, in_float: usize) -> Settings {
        let way = |place| if place < in_float { Precision::Float } else { Precision::Int8 };
        let layers: BTreeMap<_, _> =
            (0..self.singles).map(|place| (self.ranked[place].to_owned(), way(place))).collect();
        Settings { layers, float_layers: in_float.saturating_sub(self.singles), ..self.scope.base.clone() }
    }

    /// The base, then single changes to it. Rungs stand among them, so that a short search finds something accurate.
    fn presets(&self) -> Vec<Settings> {
        let (base, count) = (|| self.rung(0), self.ranked.len());
        let rung = |in_float: usize| self.rung(if self.singles > 0 { in_float.min(count - 1) } else { 0 });
        vec![
            base(),
            Settings { weight_bits: 8, ..base() },
            rung(1),
            rung(count / 2),
            Settings { range_estimator: Estimator::Quantile, ..base() },
            Settings { products: Precision::Int8, ..base() },
            rung(count.div_ceil(8).max(2)),
            Settings { matmul_outputs: Precision::Int8, ..base() },
            rung(count - 1),
            Settings { range_estimator: Estimator::MinMax, ..base() },
            Settings { range_estimator: Estimator::MeanMinMax, ..base() },
            rung(count / 4),
            Settings { granularity: Granularity::PerTensor, ..base() },
            rung(count * 3 / 4),
            Settings { between_layers: Precision::Float, ..base() },
        ]
    }
}
