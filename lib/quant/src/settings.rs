//! One way to quantise a model, and its form as a trial's parameters.

use std::collections::BTreeMap;

use muster_formats::jsonl::{Object, object};
use muster_formats::spelling;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result};

/// What stands before a layer's name in its parameter.
pub const LAYER_PREFIX: &str = "layer:";
/// The parameter that ties a study to its model, statistics and samples.
pub const INPUTS: &str = "inputs";
pub const OUTLIER_PROBS: std::ops::Range<f64> = 0.0..0.5;

/// How many scales a layer's weights have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Granularity {
    PerChannel,
    PerTensor,
}

/// Whether zero lies in the middle of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Mode {
    Symmetric,
    Asymmetric,
}

/// How an activation's range is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Estimator {
    /// The least squared error of rounding and clipping together.
    Mse,
    /// The extremes of all samples.
    MinMax,
    /// The mean of each sample's extremes, which is POT's default.
    MeanMinMax,
    /// All but a share of the values at each end.
    Quantile,
}

/// What a part of the model runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// Quantised; a layer, by the model's [scheme](Settings::scheme).
    Int8,
    /// As it was.
    Float,
    /// Weights and input in int8, with the input's range from calibration.
    Static,
    /// The same, with the range of each run's own input. A convolution has no fast kernel for that, and is static.
    Dynamic,
    /// Only the weights, in 8 bits.
    Weights8,
    /// Only the weights, in 4 bits.
    Weights4,
}

/// How the harm of quantising a layer is measured at the model's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    /// Over their variance.
    SquaredError,
    /// Of the probabilities that they give.
    Divergence,
    /// One less the cosine.
    Cosine,
}

impl Harm {
    /// The one that moves with a metric, but smoothly, so that a few samples show it.
    pub fn suiting(metric: &str) -> Self {
        match metric {
            "accuracy" | "top5" | "agreement" | crate::PERPLEXITY => Self::Divergence,
            "cosine" => Self::Cosine,
            _ => Self::SquaredError,
        }
    }
}

/// One way to quantise a model. The fields are the parameters of the same names.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
    /// How layers are quantised: static, dynamic, or weights alone.
    pub scheme: Precision,
    /// The tables that Gather reads.
    pub embeddings: Precision,
    /// Whether outlying channels of a layer's input are scaled down, and their weights up.
    pub smoothing: bool,
    /// Whether attention, GELU and layers with weights alone become operators that only ONNX Runtime has.
    pub fused: bool,
    /// Keeps the runtime from fusing a layer norm with the sum before it, which is slower in some of its versions.
    pub separate_norms: bool,
    /// Of weights.
    pub granularity: Granularity,
    /// 8, or 7, with which x86 processors without VNNI cannot overflow.
    pub weight_bits: u8,
    /// It counts only per tensor: integer convolutions take a single zero point.
    pub weight_mode: Mode,
    /// A tensor without negative values uses all its codes either way.
    pub activation_mode: Mode,
    /// Of activations.
    pub range_estimator: Estimator,
    /// The share that [`Estimator::Quantile`] clips at each end.
    pub outlier_prob: f64,
    /// Whether biases make up for the mean error of the rounded weights.
    pub bias_correction: bool,
    /// What MatMul and Gemm write.
    pub matmul_outputs: Precision,
    /// Products of two activations, as in attention.
    pub products: Precision,
    /// Sums, averages and the like between layers.
    pub between_layers: Precision,
    /// How many of the most sensitive layers are spared, among those that `layers` does not name.
    pub float_layers: usize,
    /// What those run in.
    pub spared_layers: Precision,
    /// What makes a layer sensitive.
    pub ranking: Harm,
    /// Single layers, and other nodes.
    #[serde(skip)]
    pub layers: BTreeMap<String, Precision>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scheme: Precision::Static,
            embeddings: Precision::Float,
            smoothing: false,
            fused: false,
            separate_norms: false,
            spared_layers: Precision::Float,
            ranking: Harm::SquaredError,
            granularity: Granularity::PerChannel,
            weight_bits: 7,
            weight_mode: Mode::Symmetric,
            activation_mode: Mode::Asymmetric,
            range_estimator: Estimator::Mse,
            outlier_prob: 1e-5,
            bias_correction: true,
            matmul_outputs: Precision::Float,
            products: Precision::Float,
            between_layers: Precision::Int8,
            float_layers: 0,
            layers: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The defaults, with `params` in their place.
    pub fn from_params(params: &Object) -> Result<Self> {
        let mut settings = Self::default();
        for (name, value) in params.iter().filter(|(name, _)| *name != INPUTS) {
            settings.set(name, value)?;
        }
        Ok(settings)
    }

    /// Every parameter.
    pub fn to_params(&self) -> Object {
        let mut params = object(self);
        let layers = self.layers.iter().map(|(name, way)| (format!("{LAYER_PREFIX}{name}"), json!(way)));
        params.extend(layers);
        params
    }

    /// Refuses a number that is out of range.
    pub(crate) fn check(&self) -> Result<()> {
        Self::from_params(&object(self)).map(drop)
    }

    /// They quantise every node that can be.
    pub(crate) fn widest() -> Self {
        Self { matmul_outputs: Precision::Int8, products: Precision::Int8, ..Self::default() }
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        fn read<T: DeserializeOwned>(value: &Value) -> Option<T> {
            T::deserialize(value).ok()
        }
        let give = |allowed| Error::Parameter { name: name.to_owned(), value: value.to_string(), allowed };
        let is_plain = |way: &Precision| matches!(way, Precision::Int8 | Precision::Float);
        let precision = || read(value).filter(is_plain).ok_or(give("int8 or float"));
        let way = || read(value).ok_or(give("int8, float, static, dynamic, weights8 or weights4"));
        let flag = || read(value).ok_or(give("true or false"));
        let mode = || read(value).ok_or(give("symmetric or asymmetric"));
        match name {
            "scheme" => {
                let scheme = read(value).filter(|way| !is_plain(way));
                self.scheme = scheme.ok_or(give("static, dynamic, weights8 or weights4"))?;
            }
            "embeddings" => self.embeddings = precision()?,
            "smoothing" => self.smoothing = flag()?,
            "fused" => self.fused = flag()?,
            "separate_norms" => self.separate_norms = flag()?,
            "spared_layers" => self.spared_layers = way()?,
            "ranking" => self.ranking = read(value).ok_or(give("squared_error, divergence or cosine"))?,
            "granularity" => self.granularity = read(value).ok_or(give("per_channel or per_tensor"))?,
            "weight_bits" => {
                self.weight_bits = read(value).filter(|bits| (7..=8).contains(bits)).ok_or(give("7 or 8"))?;
            }
            "weight_mode" => self.weight_mode = mode()?,
            "activation_mode" => self.activation_mode = mode()?,
            "range_estimator" => {
                self.range_estimator = read(value).ok_or(give("mse, min_max, mean_min_max or quantile"))?;
            }
            "outlier_prob" => {
                let share = read(value).filter(|share| OUTLIER_PROBS.contains(share));
                self.outlier_prob = share.ok_or(give("a share from 0 to below 0.5"))?;
            }
            "bias_correction" => self.bias_correction = flag()?,
            "matmul_outputs" => self.matmul_outputs = precision()?,
            "products" => self.products = precision()?,
            "between_layers" => self.between_layers = precision()?,
            "float_layers" => self.float_layers = read(value).ok_or(give("a count"))?,
            _ => {
                let Some(layer) = name.strip_prefix(LAYER_PREFIX) else {
                    let advice = spelling::advice(name, object(&*self).keys().map(String::as_str));
                    return Err(Error::UnknownParameter {
                        name: name.into(),
                        value: value.to_string(),
                        advice,
                    });
                };
                self.layers.insert(layer.to_owned(), way()?);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_a_program_sets_are_checked_too() {
        let refused = |settings: Settings| match settings.check() {
            Err(Error::Parameter { name, .. }) => Some(name),
            _ => None,
        };
        assert_eq!(refused(Settings { weight_bits: 4, ..Settings::default() }).unwrap(), "weight_bits");
        assert_eq!(
            refused(Settings { outlier_prob: f64::NAN, ..Settings::default() }).unwrap(),
            "outlier_prob"
        );
        assert!(Settings::widest().check().is_ok());
    }
}
