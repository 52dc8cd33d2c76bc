//! From the sum of a row's leaves to the mean of its target.

use serde::{Deserialize, Serialize};

/// The largest exponent that is taken, so that neither a mean nor its square overflows.
const LARGEST_EXPONENT: f64 = 350.0;

/// Turns the sums of some rows into their probabilities. The rows of each of the `classes` follow those of the last.
pub fn softmax(sums: &mut [f64], classes: usize) {
    let rows = sums.len() / classes;
    for row in 0..rows {
        let highest = sums[row..].iter().step_by(rows).copied().fold(f64::MIN, f64::max);
        let mut total = 0.0;
        for sum in sums[row..].iter_mut().step_by(rows) {
            *sum = Link::Log.mean(*sum - highest);
            total += *sum;
        }
        sums[row..].iter_mut().step_by(rows).for_each(|sum| *sum /= total);
    }
}

/// The scale on which trees add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// The target's own.
    #[default]
    Identity,
    /// Its logarithm.
    Log,
    /// The logarithm of its odds.
    Logit,
}

impl Link {
    /// The mean that a sum stands for.
    #[inline(always)]
    pub fn mean(self, sum: f64) -> f64 {
        match self {
            Self::Identity => sum,
            Self::Log => libm::exp(sum.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT)),
            Self::Logit => (1.0 + libm::exp(-sum.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT))).recip(),
        }
    }

    /// The inverse of [`Link::mean`], kept finite at the ends of its range.
    pub(crate) fn sum(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Log if mean > 0.0 => libm::log(mean),
            Self::Log => -30.0,
            Self::Logit => libm::log(mean / (1.0 - mean)).clamp(-30.0, 30.0),
        }
    }

    /// How fast the mean grows with the sum, where it is `mean`.
    #[inline(always)]
    pub(crate) fn slope(self, mean: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Log => mean,
            Self::Logit => mean * (1.0 - mean),
        }
    }

    /// The largest Newton step of a leaf. Further off, the curvature is no guide.
    pub(crate) fn largest_step(self) -> f64 {
        match self {
            Self::Identity => f64::INFINITY,
            Self::Log => 3.0,
            Self::Logit => 6.0,
        }
    }
}
