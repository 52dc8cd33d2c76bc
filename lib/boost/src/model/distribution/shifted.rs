//! Families of one shape, which a forecast only shifts and stretches.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, LN_2, PI, SQRT_2, TAU};

use libm::{exp, log, log1p};
use statrs::distribution::{ContinuousCDF, Normal};

use super::special::{EULER, exponential_integral, finite};

/// The scales at which these have a standard deviation of 1: √3/π and √6/π.
const LOGISTIC_SCALE: f64 = 0.551_328_895_421_792;
const GUMBEL_SCALE: f64 = SQRT_2 * LOGISTIC_SCALE;
/// Beyond so many standard deviations, an exponential tail is below the least float.
const FAR: f64 = 1000.0;

/// A distribution with mean 0 and standard deviation 1.
#[derive(Clone, Copy)]
pub enum Standard {
    Normal,
    StudentT,
    Laplace,
    Logistic,
    Gumbel,
}

impl Standard {
    pub fn quantile(self, level: f64) -> f64 {
        let (tail, sign) = if level < 0.5 { (level, -1.0) } else { (1.0 - level, 1.0) };
        match self {
            Self::Normal => Normal::standard().inverse_cdf(level),
            Self::StudentT => sign * student_quantile(tail),
            Self::Laplace => -sign * FRAC_1_SQRT_2 * log(2.0 * tail),
            Self::Logistic => LOGISTIC_SCALE * log(level / (1.0 - level)),
            Self::Gumbel => -GUMBEL_SCALE * (log(-log(level)) + EULER),
        }
    }

    /// The density at `error` above the mean, once it is stretched by `sd`.
    pub fn density(self, error: f64, sd: f64) -> f64 {
        let z = error / sd;
        match self {
            Self::Normal => {
                let z = FRAC_1_SQRT_2 * error / sd;
                exp(-z * z) * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / (2.0 * sd)
            }
            Self::StudentT => FRAC_2_PI / (1.0 + z * z) / (1.0 + z * z) / sd,
            Self::Laplace => FRAC_1_SQRT_2 * exp(-SQRT_2 * z.abs()) / sd,
            Self::Logistic => {
                let odds = exp(-z.abs() / LOGISTIC_SCALE);
                odds / ((1.0 + odds) * (1.0 + odds) * LOGISTIC_SCALE) / sd
            }
            Self::Gumbel => {
                let reduced = z.clamp(-FAR, FAR) / GUMBEL_SCALE + EULER;
                exp(-reduced - exp(-reduced)) / GUMBEL_SCALE / sd
            }
        }
    }

    /// The CRPS of an outcome `error` above the mean, once it is stretched by `sd`.
    pub fn crps(self, error: f64, sd: f64) -> f64 {
        let z = (error / sd).clamp(-FAR, FAR);
        let beyond_error = match self {
            Self::Normal => {
                let z = FRAC_1_SQRT_2 * error / sd;
                let beyond = FRAC_1_SQRT_2 * exp(-z * z) - 0.5;
                return error * libm::erf(z) + finite(sd * FRAC_2_SQRT_PI) * beyond;
            }
            Self::StudentT => return error * (FRAC_2_PI * libm::atan(error / sd)) + sd / TAU,
            Self::Laplace => FRAC_1_SQRT_2 * (exp(-SQRT_2 * z.abs()) - 0.75),
            Self::Logistic => LOGISTIC_SCALE * (2.0 * log1p(exp(-z.abs() / LOGISTIC_SCALE)) - 1.0),
            Self::Gumbel => {
                let integral = exponential_integral(-z / GUMBEL_SCALE - EULER);
                GUMBEL_SCALE * (2.0 * integral - LN_2) - z - z.abs()
            }
        };
        error.abs() + sd * beyond_error
    }
}

/// The value above which lies `tail`, at most a half. It is cot(φ/2), where φ − sin φ = 2π·tail.
fn student_quantile(tail: f64) -> f64 {
    if tail == 0.5 {
        return 0.0;
    }
    let mut angle = libm::cbrt(12.0 * PI * tail);
    // That start is exact for a small angle, and otherwise within a sixth, which Newton squares each time.
    for _ in 0..if angle < 1e-8 { 0 } else { 5 } {
        let half_sine = libm::sin(angle / 2.0);
        angle -= (angle_less_sine(angle) - TAU * tail) / (2.0 * half_sine * half_sine);
    }
    libm::tan(angle / 2.0).recip().max(0.0)
}

fn angle_less_sine(angle: f64) -> f64 {
    if angle > 0.25 {
        return angle - libm::sin(angle);
    }
    let square = angle * angle;
    [110.0, 72.0, 42.0, 20.0].iter().fold(1.0, |rest, divisor| 1.0 - square / divisor * rest) * angle * square
        / 6.0
}
