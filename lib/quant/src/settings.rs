//! A trial's parameters, checked.

use std::collections::BTreeMap;

use muster_formats::jsonl::Object;
use muster_formats::spelling;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

/// What stands before a layer's name in its parameter.
pub const LAYER_PREFIX: &str = "layer:";
/// The parameter that ties a study to its model, statistics and samples.
pub const INPUTS: &str = "inputs";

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
#[allow(missing_docs)]
pub enum Precision {
    Int8,
    Float,
}

/// One way to quantise a model. The fields are the parameters of the same names.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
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
    /// How many of the most sensitive layers stay in float, among those that `layers` does not name.
    pub float_layers: usize,
    /// Single layers, and other nodes.
    #[serde(skip)]
    pub layers: BTreeMap<String, Precision>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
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
            settings
                .set(name, value)
                .map_err(|cure| Error::Settings(format!("the parameter {name:?} is {value}; {cure}")))?;
        }
        Ok(settings)
    }

    /// Every parameter.
    pub fn to_params(&self) -> Object {
        let mut params = muster_formats::jsonl::object(self);
        let layers =
            self.layers.iter().map(|(name, way)| (format!("{LAYER_PREFIX}{name}"), serde_json::json!(way)));
        params.extend(layers);
        params
    }

    fn set(&mut self, name: &str, value: &Value) -> std::result::Result<(), String> {
        fn read<T: DeserializeOwned>(value: &Value, allowed: &str) -> std::result::Result<T, String> {
            T::deserialize(value).map_err(|_| format!("give {allowed}"))
        }
        let (precision, mode) = (|| read(value, "int8 or float"), || read(value, "symmetric or asymmetric"));
        match name {
            "granularity" => self.granularity = read(value, "per_channel or per_tensor")?,
            "weight_bits" => {
                self.weight_bits =
                    value.as_u64().filter(|bits| (7..=8).contains(bits)).ok_or("give 7 or 8")? as u8;
            }
            "weight_mode" => self.weight_mode = mode()?,
            "activation_mode" => self.activation_mode = mode()?,
            "range_estimator" => {
                self.range_estimator = read(value, "mse, min_max, mean_min_max or quantile")?
            }
            "outlier_prob" => {
                self.outlier_prob = value
                    .as_f64()
                    .filter(|share| (0.0..0.5).contains(share))
                    .ok_or("give a share from 0 to below 0.5")?;
            }
            "bias_correction" => self.bias_correction = read(value, "true or false")?,
            "matmul_outputs" => self.matmul_outputs = precision()?,
            "products" => self.products = precision()?,
            "between_layers" => self.between_layers = precision()?,
            "float_layers" => self.float_layers = read(value, "a count")?,
            _ => {
                let advice =
                    || spelling::advice(name, Self::default().to_params().keys().map(String::as_str));
                let layer = name
                    .strip_prefix(LAYER_PREFIX)
                    .ok_or_else(|| format!("there is no such parameter; {}", advice()))?;
                self.layers.insert(layer.to_owned(), precision()?);
            }
        }
        Ok(())
    }
}
