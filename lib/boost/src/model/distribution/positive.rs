//! Families of positive values. Each is worked out for the logarithm of a value over the mean, whose
//! distribution has no unit and depends only on sd / mean.

use std::f64::consts::{LN_2, PI};

use libm::{exp, expm1, lgamma, log, log1p};

use super::special::{
    EULER, ZETA, exponential_integral, log_factorial_remainder, log_ratio, normal_below, normal_density,
    stirling_error,
};
use super::tails::Tails;

/// The bounds of sd / mean, within which its square and that square's inverse are floats.
const VARIATIONS: [f64; 2] = [1e-150, 1e100];

pub struct Positive {
    mean: f64,
    /// sd / mean.
    variation: f64,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    /// `spread` is the standard deviation of the logarithm.
    LogNormal {
        spread: f64,
    },
    Gamma {
        shape: f64,
    },
    /// An exponential variable to this `power`, which is the inverse of the shape. It has the mean exp(`log_mean`).
    Weibull {
        power: f64,
        log_mean: f64,
    },
}

impl Positive {
    pub fn log_normal(mean: f64, sd: f64) -> Self {
        Self::new(mean, sd, |square| Form::LogNormal { spread: log1p(square).sqrt() })
    }

    pub fn gamma(mean: f64, sd: f64) -> Self {
        Self::new(mean, sd, |square| Form::Gamma { shape: square.recip() })
    }

    pub fn weibull(mean: f64, sd: f64) -> Self {
        Self::new(mean, sd, |square| {
            let power = weibull_power(log1p(square));
            Form::Weibull { power, log_mean: log_factorial_remainder(power) - EULER * power }
        })
    }

    fn new(mean: f64, sd: f64, form: impl Fn(f64) -> Form) -> Self {
        let variation = (sd / mean).clamp(VARIATIONS[0], VARIATIONS[1]);
        Self { mean, variation, form: form(variation * variation) }
    }

    /// `normal` is the standard normal quantile at `level`.
    pub fn quantile(&self, level: f64, normal: f64) -> f64 {
        let log_ratio = match self.form {
            Form::LogNormal { spread } => spread * (normal - spread / 2.0),
            Form::Gamma { shape } => gamma_quantile(shape, level, normal),
            Form::Weibull { power, log_mean } => power * log(-log1p(-level)) - log_mean,
        };
        self.mean * exp(log_ratio)
    }

    pub fn density(&self, outcome: f64) -> f64 {
        if outcome <= 0.0 {
            return match self.form {
                Form::LogNormal { .. } => 0.0,
                _ if outcome < 0.0 || self.variation < 1.0 => 0.0,
                _ if self.variation == 1.0 => self.mean.recip(),
                _ => f64::INFINITY,
            };
        }
        let at = log_ratio(outcome, self.mean);
        let of_logarithm = match self.form {
            Form::LogNormal { spread } => normal_density(at / spread + spread / 2.0) / spread,
            Form::Gamma { shape } => Tails::gamma(shape, at).kernel,
            Form::Weibull { power, log_mean } => {
                let log_hazard = (at + log_mean) / power;
                exp(log_hazard - exp(log_hazard)) / power
            }
        };
        of_logarithm / outcome
    }

    /// E|X − y| − E|X − X′|/2, where the first term is (y − mean)·(2·F(y) − 1) + 2·E[mean − X; X ≤ y].
    pub fn crps(&self, outcome: f64) -> f64 {
        if outcome <= 0.0 {
            return self.mean * (1.0 - self.gini()) - outcome;
        }
        let (below, shortfall) = self.below_and_shortfall(log_ratio(outcome, self.mean));
        (outcome - self.mean) * (2.0 * below - 1.0) + self.mean * (2.0 * shortfall - self.gini())
    }

    /// F(y) and E[1 − X/mean; X ≤ y], where `at` is ln(y / mean).
    fn below_and_shortfall(&self, at: f64) -> (f64, f64) {
        match self.form {
            Form::LogNormal { spread } => {
                let z = (at / spread).clamp(-100.0, 100.0);
                let below = normal_below(z + spread / 2.0);
                if spread < 1e-3 {
                    (below, spread * normal_density(z) * (1.0 + spread * spread * (z * z - 1.0) / 24.0))
                } else {
                    (below, below - normal_below(z - spread / 2.0))
                }
            }
            Form::Gamma { shape } => {
                let tails = Tails::gamma(shape, at);
                (tails.below, tails.kernel / shape)
            }
            Form::Weibull { power, log_mean } => {
                let log_hazard = ((at + log_mean) / power).clamp(-700.0, 700.0);
                let below = -expm1(-exp(log_hazard));
                if power < 1e-7 {
                    // The difference below would cancel, so this is its limit: a mirrored Gumbel's.
                    (below, power * (exponential_integral(log_hazard) + (1.0 - below) * (log_hazard + EULER)))
                } else {
                    (below, below - Tails::gamma(1.0 + power, log_hazard - log1p(power)).below)
                }
            }
        }
    }

    /// Gini's coefficient: E|X − X′| / (2·mean).
    fn gini(&self) -> f64 {
        match self.form {
            Form::LogNormal { spread } => libm::erf(spread / 2.0),
            // Γ(a + ½) / (√π·Γ(a + 1)).
            Form::Gamma { shape } => {
                let errors = stirling_error(shape + 0.5) - stirling_error(shape + 1.0);
                exp(0.5 + shape * log1p(-0.5 / (shape + 1.0)) + errors) / (PI * (shape + 1.0)).sqrt()
            }
            Form::Weibull { power, .. } => -expm1(-LN_2 * power),
        }
    }
}

/// The t for which ln Γ(1 + 2t) − 2·ln Γ(1 + t) is `goal`. In logarithms that is nearly a line, so by secants.
fn weibull_power(goal: f64) -> f64 {
    let miss = |t: f64| log((log_factorial_remainder(2.0 * t) - 2.0 * log_factorial_remainder(t)) / goal);
    // The function goes from ζ(2)·t² to t·ln 4.
    let linear = goal / (4.0 * LN_2);
    let mut power = linear + (linear * linear + goal / ZETA[0]).sqrt();
    let (mut missed, mut slope) = (miss(power), 1.0 + (1.0 + power).recip());
    for _ in 0..20 {
        let step = -missed / slope;
        power *= exp(step);
        if step.abs() < 1e-9 {
            break;
        }
        let next = miss(power);
        (missed, slope) = (next, ((next - missed) / step).clamp(1.0, 2.0));
    }
    power
}

/// ln(quantile / mean), by Newton's method on the logarithm of the smaller tail, which is concave in it.
fn gamma_quantile(shape: f64, level: f64, normal: f64) -> f64 {
    // The lower tail is at most xᵃ / Γ(a + 1), and near 0 it is just that.
    let log_least = (log(level) + lgamma(shape + 1.0)) / shape;
    let mut low = log_least - log(shape);
    if log_least < -40.0 {
        return low;
    }
    // Bernstein's bounds.
    let (lower, upper) = (-log(level) / shape, -log1p(-level) / shape);
    low = low.max(log1p(-(2.0 * lower).sqrt().min(1.0))) - 1e-9 * lower.min(1.0);
    let mut high = log1p((2.0 * upper).sqrt() + upper);
    let wilson_hilferty = normal / (3.0 * shape.sqrt()) - (9.0 * shape).recip();
    let mut at = (3.0 * log1p(wilson_hilferty.max(-1.0))).max(low).min(high);
    let tolerance = 1e-8 / shape.sqrt().max(1.0);
    for _ in 0..100 {
        let Tails { below, above, kernel } = Tails::gamma(shape, at);
        let (tail, excess) =
            if level < 0.5 { (below, log(below / level)) } else { (above, log((1.0 - level) / above)) };
        let step = -excess * (tail / kernel);
        if step.abs() < tolerance {
            return at + step;
        }
        *(if excess > 0.0 { &mut high } else { &mut low }) = at;
        at = if low < at + step && at + step < high { at + step } else { f64::midpoint(low, high) };
    }
    at
}
