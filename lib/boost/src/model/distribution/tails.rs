//! The regularised incomplete gamma and beta functions, in a bounded time for parameters of any size.
//!
//! Their powers are taken around the mode, as a deviance and Stirling's error, since the logarithms of large
//! factorials would cancel.

use std::f64::consts::TAU;

use libm::{exp, expm1, log1p};

use super::special::{
    continued_fraction, exp_remainder, log_ratio, normal_below, normal_density, stirling_error,
    upper_gamma_fraction,
};

/// From this parameter on, series grow long and the saddle point is within 1e-10.
const LARGE: f64 = 1e5;

/// The probability on each side of a point.
pub struct Tails {
    pub below: f64,
    pub above: f64,
    /// xᵃ·e⁻ˣ/Γ(a), or xᵃ·(1 − x)ᵇ/B(a, b).
    pub kernel: f64,
}

impl Tails {
    /// Of the gamma distribution of shape `a` and rate 1, at a·exp(`log_ratio`).
    pub fn gamma(a: f64, log_ratio: f64) -> Self {
        let (gap, deviance) = (a * expm1(log_ratio), a * exp_remainder(log_ratio));
        let kernel = (a / TAU).sqrt() * exp(-deviance - stirling_error(a));
        if kernel == 0.0 {
            Self::from_below(f64::from(gap > 0.0), kernel)
        } else if a > LARGE {
            Self::saddle_point(deviance, gap / a.sqrt(), 2.0 / a.sqrt(), kernel)
        } else if gap < 1.0 {
            let (x, mut sum, mut term, mut divisor) = (a * exp(log_ratio), 1.0, 1.0, a);
            while term > 1e-17 * sum {
                divisor += 1.0;
                term *= x / divisor;
                sum += term;
            }
            Self::from_below(kernel / a * sum, kernel)
        } else {
            Self::from_below(kernel / upper_gamma_fraction(a, gap), kernel).mirrored()
        }
    }

    /// Of the beta distribution at `x`. The caller knows `y` = 1 − x and `gap` = (a + b)·x − a without cancelling.
    pub fn beta([a, b]: [f64; 2], [x, y]: [f64; 2], gap: f64) -> Self {
        let total = a + b;
        let deviance = deviance(a, total * x, gap) + deviance(b, total * y, -gap);
        let (variance, errors) =
            (a * (b / total), stirling_error(total) - stirling_error(a) - stirling_error(b));
        let kernel = (variance / TAU).sqrt() * exp(errors - deviance);
        if kernel == 0.0 {
            Self::from_below(f64::from(gap > 0.0), kernel)
        } else if a.min(b) > LARGE {
            let skewness = 2.0 * (b - a) / total / variance.sqrt();
            Self::saddle_point(deviance, gap / variance.sqrt(), skewness, kernel)
        } else if gap < y - x {
            Self::from_below(kernel / beta_fraction([a, b], x, gap), kernel)
        } else {
            Self::from_below(kernel / beta_fraction([b, a], y, -gap), kernel).mirrored()
        }
    }

    /// With the sides exchanged.
    pub fn mirrored(self) -> Self {
        Self { below: self.above, above: self.below, ..self }
    }

    fn from_below(below: f64, kernel: f64) -> Self {
        Self { below: below.min(1.0), above: (1.0 - below).max(0.0), kernel }
    }

    /// Lugannani and Rice's formula, at `z` standard deviations above the mean.
    fn saddle_point(deviance: f64, z: f64, skewness: f64, kernel: f64) -> Self {
        let root = (2.0 * deviance).sqrt().copysign(z);
        let shift =
            normal_density(root) * if z.abs() < 1e-5 { skewness / 6.0 } else { root.recip() - z.recip() };
        Self {
            below: (normal_below(root) + shift).max(0.0),
            above: (normal_below(-root) - shift).max(0.0),
            kernel,
        }
    }
}

/// gap − a·ln(expected / a), where `gap` is expected − a.
fn deviance(a: f64, expected: f64, gap: f64) -> f64 {
    if gap.abs() < 0.5 * a { a * exp_remainder(log1p(gap / a)) } else { gap - a * log_ratio(expected, a) }
}

/// The kernel over the lower tail, by DiDonato and Morris's fraction.
fn beta_fraction([a, b]: [f64; 2], x: f64, gap: f64) -> f64 {
    continued_fraction(a / (a + 1.0) * (1.0 - gap), |m| {
        // The whole numbers are added first, since `a` may be far below 1.
        let (before, after) = ((a + (2.0 * m - 1.0)).recip(), a + (2.0 * m + 1.0));
        let shared = m * (b - m) * x * before;
        let numerator = (a + (m - 1.0)) * before * (a + b + (m - 1.0)) * x * shared;
        (numerator, m + shared + (a + m) / after * (1.0 - gap + m * (2.0 - x)))
    })
}
