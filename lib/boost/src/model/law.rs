//! What turns a model's mean and standard deviation into a whole forecast.

use super::{Distribution, Forecast, Shape};
use crate::random::{Purpose, Stream};

/// The distribution of a model's forecasts.
#[derive(Clone, Copy, Debug)]
pub enum Law<'a> {
    /// A named family.
    Family(Distribution),
    /// What calibration learnt.
    Learnt(&'a Shape),
    /// 1 with the mean as its probability, and otherwise 0.
    Binary,
}

impl<'a> Law<'a> {
    /// The function that gives a forecast's quantile at `level`, which lies between 0 and 1.
    pub fn quantile_function(self, level: f64) -> Box<dyn Fn(Forecast) -> f64 + Send + Sync + 'a> {
        match self {
            Self::Family(family) => Box::new(family.quantile_function(level)),
            Self::Learnt(shape) => Box::new(shape.quantile_function(level)),
            Self::Binary => Box::new(move |forecast| f64::from(level > 1.0 - forecast.mean)),
        }
    }

    /// Endless draws from the forecast of row number `row`, which depend on nothing else but `seed`.
    pub fn samples(self, forecast: Forecast, seed: u64, row: u64) -> Box<dyn Iterator<Item = f64> + 'a> {
        let stream = Stream::new(seed, Purpose::Forecast).fork(row);
        let levels = (0..).map(move |draw| stream.uniform(draw));
        match self {
            Self::Family(family) => Box::new(family.quantiles(forecast, levels)),
            Self::Learnt(shape) => {
                Box::new(levels.map(move |level| shape.quantile_function(level)(forecast)))
            }
            Self::Binary => Box::new(levels.map(move |level| f64::from(level > 1.0 - forecast.mean))),
        }
    }

    /// The continuous ranked probability score of a forecast, given what happened.
    pub fn crps(self, forecast: Forecast, outcome: f64) -> f64 {
        match self {
            Self::Family(family) => family.crps(forecast, outcome),
            Self::Learnt(shape) => shape.crps(forecast, outcome),
            Self::Binary => {
                let chance = forecast.mean;
                chance * (outcome - 1.0).abs() + (1.0 - chance) * (outcome.abs() - chance)
            }
        }
    }

    /// The density of a forecast at `outcome`, or its probability if the law is discrete.
    pub fn density(self, forecast: Forecast, outcome: f64) -> f64 {
        match self {
            Self::Family(family) => family.density(forecast, outcome),
            Self::Learnt(shape) => shape.density(forecast, outcome),
            Self::Binary => {
                f64::from(outcome == 1.0) * forecast.mean + f64::from(outcome == 0.0) * (1.0 - forecast.mean)
            }
        }
    }
}
