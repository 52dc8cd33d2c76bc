//! The family that turns a mean and a standard deviation into a whole forecast.
//!
//! A family may be chosen by its CRPS, which then reaches a model's bytes. So the special functions are written
//! here over `libm`: those of `statrs` call the platform's `exp` and `ln`.

mod count;
mod positive;
mod shifted;
mod special;
mod tails;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use count::Count;
use positive::Positive;
use shifted::Standard;
use special::finite;

/// Counts with a lower mean are all zero, and those with a higher one are a gamma distribution, to rounding.
const COUNT_MEANS: [f64; 2] = [1e-100, 1e15];

/// What a model expects of one row's target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation.
    pub sd: f64,
}

impl Forecast {
    /// That of a 1 with this chance, and otherwise a 0.
    pub(crate) fn of_chance(chance: f64) -> Self {
        Self { mean: chance, sd: (chance * (1.0 - chance)).sqrt() }
    }
}

/// A family of distributions. Every finite forecast has finite quantiles, densities and scores in each.
///
/// A standard deviation of 0 gives all the probability to the mean, unless the family counts. In a family
/// without negative values, a mean at or below 0 gives all of it to 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// The normal distribution.
    Normal,
    /// Student's t with three degrees of freedom.
    StudentT,
    /// The double exponential distribution.
    Laplace,
    /// The logistic distribution.
    Logistic,
    /// Positive values whose logarithm is normal.
    LogNormal,
    /// The gamma distribution.
    Gamma,
    /// The distribution of maxima, with its long tail on the right.
    Gumbel,
    /// The Weibull distribution.
    Weibull,
    /// Counts. A variance that is not above the mean gives Poisson's.
    NegativeBinomial,
    /// Counts whose variance is their mean. It ignores the standard deviation.
    Poisson,
}

impl Distribution {
    /// Every family.
    pub const ALL: [Self; 10] = [
        Self::Normal,
        Self::StudentT,
        Self::Laplace,
        Self::Logistic,
        Self::LogNormal,
        Self::Gamma,
        Self::Gumbel,
        Self::Weibull,
        Self::NegativeBinomial,
        Self::Poisson,
    ];

    /// PGBM's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::StudentT => "studentt",
            Self::Laplace => "laplace",
            Self::Logistic => "logistic",
            Self::LogNormal => "lognormal",
            Self::Gamma => "gamma",
            Self::Gumbel => "gumbel",
            Self::Weibull => "weibull",
            Self::NegativeBinomial => "negativebinomial",
            Self::Poisson => "poisson",
        }
    }

    /// Whether its values are whole numbers from 0 up.
    fn is_count(self) -> bool {
        matches!(self, Self::NegativeBinomial | Self::Poisson)
    }

    /// Whether it has no values below 0.
    fn is_non_negative(self) -> bool {
        self.is_count() || matches!(self, Self::LogNormal | Self::Gamma | Self::Weibull)
    }

    /// The density of a forecast at `outcome`, or its probability if the forecast is discrete or certain.
    pub(super) fn density(self, forecast: Forecast, outcome: f64) -> f64 {
        finite(match self.member(forecast) {
            Member::Certain(value) => f64::from(outcome == value),
            Member::Shifted(standard) => standard.density(finite(outcome - forecast.mean), forecast.sd),
            Member::Positive(positive) => positive.density(outcome),
            Member::Count(count) => count.probability(outcome),
        })
    }

    /// The function that gives a forecast's quantile at `level`, which lies between 0 and 1.
    pub(super) fn quantile_function(self, level: f64) -> impl Fn(Forecast) -> f64 + Send + Sync {
        let standard = self.standard().quantile(level);
        move |forecast| self.quantile(&self.member(forecast), forecast, level, standard)
    }

    /// A forecast's quantiles at `levels`.
    pub(super) fn quantiles(
        self,
        forecast: Forecast,
        levels: impl Iterator<Item = f64>,
    ) -> impl Iterator<Item = f64> {
        let member = self.member(forecast);
        levels.map(move |level| self.quantile(&member, forecast, level, self.standard().quantile(level)))
    }

    /// The continuous ranked probability score of a forecast, given what happened.
    pub(super) fn crps(self, forecast: Forecast, outcome: f64) -> f64 {
        let crps = match self.member(forecast) {
            Member::Certain(value) => (outcome - value).abs(),
            Member::Shifted(standard) => standard.crps(finite(outcome - forecast.mean), forecast.sd),
            Member::Positive(positive) => positive.crps(outcome),
            Member::Count(count) => count.crps(outcome),
        };
        crps.clamp(0.0, f64::MAX)
    }

    /// Its shape if it has only one, and otherwise the normal one, from which the search for a quantile starts.
    fn standard(self) -> Standard {
        match self {
            Self::StudentT => Standard::StudentT,
            Self::Laplace => Standard::Laplace,
            Self::Logistic => Standard::Logistic,
            Self::Gumbel => Standard::Gumbel,
            _ => Standard::Normal,
        }
    }

    #[inline]
    fn member(self, Forecast { mean, sd }: Forecast) -> Member {
        match self {
            _ if self.is_non_negative() && mean <= 0.0 => Member::Certain(0.0),
            Self::Poisson => Member::of_counts(mean, 0.0),
            Self::NegativeBinomial => Member::of_counts(mean, sd),
            _ if sd == 0.0 => Member::Certain(mean),
            Self::LogNormal => Member::Positive(Positive::log_normal(mean, sd)),
            Self::Gamma => Member::Positive(Positive::gamma(mean, sd)),
            Self::Weibull => Member::Positive(Positive::weibull(mean, sd)),
            _ => Member::Shifted(self.standard()),
        }
    }

    /// `standard` is the quantile of [`Distribution::standard`] at `level`.
    #[inline]
    fn quantile(self, member: &Member, forecast: Forecast, level: f64, standard: f64) -> f64 {
        finite(match member {
            Member::Certain(value) => *value,
            Member::Shifted(_) => forecast.mean + standard * forecast.sd,
            Member::Positive(positive) if self.is_count() => positive.quantile(level, standard).round(),
            Member::Positive(positive) => positive.quantile(level, standard),
            Member::Count(count) => count.quantile(level, standard),
        })
    }
}

/// The distribution of a family that has a forecast's moments.
enum Member {
    Certain(f64),
    Shifted(Standard),
    Positive(Positive),
    Count(Count),
}

impl Member {
    fn of_counts(mean: f64, sd: f64) -> Self {
        if mean < COUNT_MEANS[0] {
            Self::Certain(0.0)
        } else if mean > COUNT_MEANS[1] {
            Self::Positive(Positive::gamma(mean, sd.max(mean.sqrt())))
        } else {
            Self::Count(Count::new(mean, sd))
        }
    }
}
