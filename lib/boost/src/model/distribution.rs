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
    /// Every family.
    pub const ALL: [Self; 1] = [Self::Normal];

    /// PGBM's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
        }
    }

    /// The density of a forecast at `outcome`, or its probability if the family is discrete.
    pub fn density(self, forecast: Forecast, outcome: f64) -> f64 {
        let z = FRAC_1_SQRT_2 * (outcome - forecast.mean) / forecast.sd;
        libm::exp(-z * z) * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / (2.0 * forecast.sd)
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    const FORECAST: Forecast = Forecast { mean: 10.0, sd: 2.0 };

    #[test]
    fn normal_quantiles_are_those_of_scipy() {
        // scipy.stats.norm(10, 2).ppf
        for (level, expected) in
            [(1e-09, -1.995614030015373), (0.05, 6.710292746097054), (0.5, 10.0), (0.975, 13.919927969080108)]
        {
            assert!((Distribution::Normal.quantile_function(level)(FORECAST) - expected).abs() < 1e-12);
        }
    }

    #[test]
    fn normal_crps_is_the_integral_that_scipy_gives() {
        // scipy.integrate.quad of (F(x) - [x >= outcome])²
        for (outcome, expected) in
            [(10.0, 0.46738995451021814), (11.5, 0.8962885043931004), (2.0, 6.871649413938216)]
        {
            assert!((Distribution::Normal.crps(FORECAST, outcome) - expected).abs() < 1e-11);
        }
        assert_eq!(Distribution::Normal.crps(Forecast { sd: 0.0, ..FORECAST }, 7.0), 3.0);
    }

    #[test]
    fn samples_have_the_moments_of_the_forecast() {
        let samples: Vec<f64> = Distribution::Normal.samples(FORECAST, 1, 0).take(100_000).collect();
        let mean_of = |term: fn(f64) -> f64| samples.iter().copied().map(term).sum::<f64>() / 1e5;
        assert!((mean_of(|sample| sample) - 10.0).abs() < 0.02);
        assert!((mean_of(|sample| (sample - 10.0).powi(2)) - 4.0).abs() < 0.06);
    }
}
