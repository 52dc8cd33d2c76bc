//! Metrics, and which way one of them is better.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A trial's measurements by name.
pub type Metrics = Map<String, Value>;

/// Metrics from names and numbers. One that is not finite becomes null, which fails a trial that needs it.
pub fn metrics<'a>(numbers: impl IntoIterator<Item = (&'a str, f64)>) -> Metrics {
    numbers.into_iter().map(|(name, number)| (name.to_owned(), number.into())).collect()
}

/// Which way a metric is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Lower is better.
    Minimize,
    /// Higher is better.
    Maximize,
}

impl Direction {
    /// `value` on a scale where lower is better.
    pub fn cost(self, value: f64) -> f64 {
        if self == Self::Minimize { value } else { -value }
    }
}

/// One metric to improve.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Criterion {
    /// The metric's name.
    pub metric: String,
    /// Which way is better.
    pub direction: Direction,
    /// A value that is good enough.
    pub target: Option<f64>,
}

impl Criterion {
    /// One without a target.
    pub fn new(metric: impl Into<String>, direction: Direction) -> Self {
        Self { metric: metric.into(), direction, target: None }
    }

    /// Its metric among `metrics`, on a scale where lower is better.
    pub fn cost_in(&self, metrics: &Metrics) -> Option<f64> {
        Some(self.direction.cost(metrics.get(&self.metric)?.as_f64()?))
    }
}
