//! The negative binomial distribution, and Poisson's as its limit.

use std::f64::consts::FRAC_2_PI;

use libm::{exp, log1p};

use super::special::log_ratio;
use super::tails::Tails;

/// The most that variance / mean is taken to be, which keeps its powers floats.
const MOST_DISPERSED: f64 = 1e60;
/// The trapezoid rule's step in [`Count::half_mean_difference`], for an error near 1e-11.
const STEP: f64 = 0.2;

pub struct Count {
    mean: f64,
    /// variance / mean − 1, which is 0 for Poisson's.
    excess: f64,
}

impl Count {
    pub fn new(mean: f64, sd: f64) -> Self {
        Self { mean, excess: (sd / mean * sd - 1.0).clamp(0.0, MOST_DISPERSED) }
    }

    /// Split after `count`. The kernel is E[mean − X; X ≤ count] / (1 + excess).
    fn tails(&self, count: f64) -> Tails {
        let (&Self { mean, excess }, next) = (self, count + 1.0);
        if excess == 0.0 {
            return Tails::gamma(next, log_ratio(mean, next)).mirrored();
        }
        let success = (1.0 + excess).recip();
        Tails::beta([mean / excess, next], [success, excess * success], success * (next - mean))
    }

    fn log_chance_of_zero(&self) -> f64 {
        -self.mean * if self.excess == 0.0 { 1.0 } else { log1p(self.excess) / self.excess }
    }

    pub fn probability(&self, outcome: f64) -> f64 {
        if outcome == 0.0 {
            exp(self.log_chance_of_zero())
        } else if outcome < 0.0 || outcome.fract() != 0.0 {
            0.0
        } else {
            self.tails(outcome - 1.0).kernel / outcome
        }
    }

    /// The least count that has `level` at or below it. `normal` is the standard normal quantile there.
    pub fn quantile(&self, level: f64, normal: f64) -> f64 {
        if libm::log(level) <= self.log_chance_of_zero() {
            return 0.0;
        }
        let suffices = |count: f64| {
            let tails = self.tails(count);
            if level < 0.5 { tails.below >= level } else { tails.above <= 1.0 - level }
        };
        // Cornish and Fisher's guess is often right. From there it gallops to a bracket, and halves that.
        let sd = (self.mean * (1.0 + self.excess)).sqrt();
        let guess = self.mean + sd * normal + (normal * normal - 1.0) * (1.0 + 2.0 * self.excess) / 6.0;
        let (mut low, mut high) = (0.0, f64::INFINITY);
        let (mut count, mut stride) = (guess.round().max(1.0), (1.0 + self.excess / 8.0).floor());
        while low < count && count < high {
            let next = if suffices(count) {
                high = count;
                count - stride
            } else {
                low = count;
                count + stride
            };
            count = if low < next && next < high { next } else { f64::midpoint(low, high).floor() };
            stride *= 2.0;
        }
        high
    }

    /// E|X − y| − E|X − X′|/2, where the first term is (y − mean)·(2·F(y) − 1) + 2·E[mean − X; X ≤ y].
    pub fn crps(&self, outcome: f64) -> f64 {
        let distance = if outcome <= 0.0 {
            self.mean - outcome
        } else {
            let Tails { below, above, kernel } = self.tails(outcome.floor());
            (outcome - self.mean) * (below - above) + 2.0 * kernel * (1.0 + self.excess)
        };
        distance - self.half_mean_difference()
    }

    /// E|X − X′|/2 = V·₂F₁(r + 1, ½; 2; −c), for r successes and c = 4·excess·(1 + excess).
    ///
    /// Euler's integral for it is (4/π)·∫ cos²θ·(1 + c·sin²θ)^−(r+1) dθ over a quarter turn. With tan θ =
    /// width·sinh w, the integrand is even, smooth and of one width for all parameters, which suits trapezoids.
    fn half_mean_difference(&self) -> f64 {
        let (variance, c) = (self.mean * (1.0 + self.excess), 4.0 * self.excess * (1.0 + self.excess));
        let rate = 4.0 * variance + c;
        let (width, growth) = ((1.0 + rate).sqrt().recip(), exp(STEP));
        let (mut sum, mut term, mut exp_w) = (0.5, 1.0, 1.0);
        while term > 1e-12 * sum {
            exp_w *= growth;
            let inverse = f64::recip(exp_w);
            let tangent = width * (exp_w - inverse) / 2.0;
            let cosine_squared = (1.0 + tangent * tangent).recip();
            let sine_squared = tangent * tangent * cosine_squared;
            let decay = if c == 0.0 { sine_squared } else { log1p(c * sine_squared) / c };
            term = (exp_w + inverse) / 2.0 * cosine_squared * cosine_squared * exp(-rate * decay);
            sum += term;
        }
        2.0 * FRAC_2_PI * variance * width * STEP * sum
    }
}
