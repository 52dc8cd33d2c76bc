//! The family that turns a mean and a standard deviation into a whole forecast.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use super::Forecast;
use crate::random::{Purpose, Stream};

/// A family of distributions. A standard deviation of 0 gives all the probability to the mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// The normal distribution.
    Normal,
}

impl Distribution {
    /// The function that gives a forecast's quantile at `level`, which lies between 0 and 1.
    pub fn quantile_function(self, level: f64) -> impl Fn(Forecast) -> f64 + Send + Sync {
        let standard = match self {
            Self::Normal => Normal::standard().inverse_cdf(level),
        };
        move |forecast| forecast.mean + standard * forecast.sd
    }

    /// Endless draws from the forecast of row number `row`, which depend on nothing else but `seed`.
    pub fn samples(self, forecast: Forecast, seed: u64, row: u64) -> impl Iterator<Item = f64> {
        let stream = Stream::new(seed, Purpose::Forecast).fork(row);
        (0..).map(move |draw| self.quantile_function(stream.uniform(draw))(forecast))
    }

    /// The continuous ranked probability score of a forecast, given what happened.
    pub fn crps(self, forecast: Forecast, outcome: f64) -> f64 {
        let error = outcome - forecast.mean;
        match self {
            _ if forecast.sd == 0.0 => error.abs(),
            Self::Normal => {
                let z = FRAC_1_SQRT_2 * error / forecast.sd;
                error * libm::erf(z)
                    + forecast.sd * FRAC_2_SQRT_PI * (FRAC_1_SQRT_2 * libm::exp(-z * z) - 0.5)
            }
        }
    }
}
