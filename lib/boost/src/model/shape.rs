//! A distribution that was learnt from residuals: their quantiles, in units of each row's standard deviation.
//!
//! Quantiles are stored at evenly spaced log-odds of the level, and joined by straight lines there. So they are
//! dense in the tails, and beyond the last the tails are exponential.

use serde::{Deserialize, Serialize};

use super::Forecast;

pub const KNOTS: usize = 113;
pub const KNOT_SPACING: f64 = 0.125;

/// The log-odds of a knot's level.
pub fn knot_odds(knot: usize) -> f64 {
    (knot as f64 - (KNOTS / 2) as f64) * KNOT_SPACING
}

pub fn level_at(odds: f64) -> f64 {
    (1.0 + libm::exp(-odds)).recip()
}

/// The values that a target takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub lowest: Option<f64>,
    pub highest: Option<f64>,
    /// What all are multiples of: 1 for counts.
    pub step: Option<f64>,
}

impl Support {
    /// The value that it has nearest to `value`.
    #[inline]
    pub fn nearest(&self, value: f64) -> f64 {
        let rounded = match self.step {
            // Dividing by 100 gives the 0.07 that a table holds, where multiplying by 0.01 need not.
            Some(step) if step < 1.0 && step.recip().fract() == 0.0 => (value / step).round() / step.recip(),
            Some(step) => (value / step).round() * step,
            None => value,
        };
        // Adding zero turns -0 into 0.
        rounded.clamp(self.lowest.unwrap_or(f64::MIN), self.highest.unwrap_or(f64::MAX)) + 0.0
    }
}

/// The rows whose means lie in one range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    /// The lowest such mean.
    pub from: f64,
    /// Their median.
    pub middle: f64,
    /// What the scale trees' value must be multiplied by to give the standard deviation.
    pub factor: f64,
    /// The share of targets that are exactly zero, if none is lower.
    pub zeros: f64,
    /// [`KNOTS`] quantiles of the standardised residuals, in ascending order.
    pub knots: Vec<f64>,
}

impl Band {
    /// The chance of a zero. Above the band's middle it falls as that of Poisson's counts does. A band of nothing but
    /// zeros tells no rate, so there it is the most that the mean and the spread allow, by Cantelli's inequality.
    fn zeros_at(&self, Forecast { mean, sd }: Forecast) -> f64 {
        if mean <= self.middle.max(0.0) {
            self.zeros
        } else if self.zeros == 1.0 || self.middle <= 0.0 {
            self.zeros.min((1.0 + (mean / sd) * (mean / sd)).recip())
        } else {
            libm::pow(self.zeros, mean / self.middle)
        }
    }
}

/// The shapes of a calibrated model's forecasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// In ascending order. The first also takes all lower means.
    pub(crate) bands: Vec<Band>,
    pub(crate) support: Support,
}

impl Shape {
    pub(crate) fn band(&self, mean: f64) -> &Band {
        &self.bands[self.bands[1..].partition_point(|band| band.from <= mean)]
    }

    pub(crate) fn is_sound(&self) -> bool {
        let is_sound = |band: &Band| {
            band.knots.len() == KNOTS
                && band.knots.is_sorted()
                && band.knots.iter().chain([&band.factor]).all(|value| value.is_finite())
        };
        let Support { lowest, highest, step } = self.support;
        !self.bands.is_empty()
            && self.bands.iter().all(is_sound)
            && lowest.unwrap_or(f64::MIN) <= highest.unwrap_or(f64::MAX)
            && step.is_none_or(|step| step > 0.0 && step.is_finite())
    }

    #[inline]
    fn outcome(&self, forecast: Forecast, band: &Band, level: f64, standard: f64) -> f64 {
        if level <= band.zeros && level <= band.zeros_at(forecast) {
            0.0
        } else {
            self.support.nearest(forecast.mean + forecast.sd * standard)
        }
    }

    pub(crate) fn quantile_function(&self, level: f64) -> impl Fn(Forecast) -> f64 + Send + Sync {
        let position = libm::log(level / (1.0 - level)) / KNOT_SPACING + (KNOTS / 2) as f64;
        let knot = (position as usize).min(KNOTS - 2);
        move |forecast| {
            let band = self.band(forecast.mean);
            let (low, high, along) = (band.knots[knot], band.knots[knot + 1], position - knot as f64);
            let standard = low + (high - low) * along;
            // Rounding must not carry it past the next knot, or quantiles could cross.
            let standard = if along <= 1.0 { standard.min(high) } else { standard.max(high) };
            self.outcome(forecast, band, level, standard)
        }
    }

    /// Twice the pinball loss, integrated over the levels of the knots.
    pub(crate) fn crps(&self, forecast: Forecast, outcome: f64) -> f64 {
        static LEVELS: std::sync::LazyLock<[f64; KNOTS]> =
            std::sync::LazyLock::new(|| std::array::from_fn(|knot| level_at(knot_odds(knot))));
        let (band, mut sum, mut weights) = (self.band(forecast.mean), 0.0, 0.0);
        for (&level, &standard) in LEVELS.iter().zip(&band.knots) {
            let (error, weight) =
                (outcome - self.outcome(forecast, band, level, standard), level * (1.0 - level));
            sum += weight * (level * error).max((level - 1.0) * error);
            weights += weight;
        }
        2.0 * sum / weights
    }

    /// The level of `value` before the support is applied, and the density there.
    fn locate(&self, forecast: Forecast, value: f64) -> (f64, f64) {
        let (knots, standard) = (&self.band(forecast.mean).knots, (value - forecast.mean) / forecast.sd);
        let knot = knots[1..KNOTS - 1].partition_point(|&knot| knot <= standard);
        let slope = KNOT_SPACING / (knots[knot + 1] - knots[knot]);
        if !(slope * standard).is_finite() {
            return (f64::from(value >= forecast.mean + forecast.sd * knots[knot]), 0.0);
        }
        let level = level_at(knot_odds(knot) + slope * (standard - knots[knot]));
        (level, level * (1.0 - level) * slope / forecast.sd)
    }

    /// The density, or the probability where the support has steps or piles up at an end.
    pub(crate) fn density(&self, forecast: Forecast, outcome: f64) -> f64 {
        let (zeros, Support { lowest, highest, step }) =
            (self.band(forecast.mean).zeros_at(forecast), self.support);
        let (up_to, half) = (|value| self.locate(forecast, value).0.max(zeros), step.unwrap_or(0.0) / 2.0);
        if (self.support.nearest(outcome) - outcome).abs() > 1e-6 * half {
            return 0.0;
        }
        let below = if Some(outcome) == lowest { 0.0 } else { up_to(outcome - half) };
        let through = if Some(outcome) == highest { 1.0 } else { up_to(outcome + half) };
        match self.locate(forecast, outcome) {
            _ if step.is_some() || Some(outcome) == lowest => through - below,
            (level, _) if level < zeros => 0.0,
            (_, density) => density,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORECAST: Forecast = Forecast { mean: 3.0, sd: 2.0 };

    /// A logistic distribution of scale 1, whose quantiles are its log-odds.
    fn logistic(support: Support, zeros: f64) -> Shape {
        Shape {
            bands: vec![Band {
                from: 0.0,
                middle: 3.0,
                factor: 1.0,
                zeros,
                knots: (0..KNOTS).map(knot_odds).collect(),
            }],
            support,
        }
    }

    #[test]
    fn a_logistic_shape_has_that_distributions_closed_forms() {
        let shape = logistic(Support::default(), 0.0);
        for level in [1e-9, 0.05, 0.5, 0.77, 0.99999] {
            let expected = 3.0 + 2.0 * f64::ln(level / (1.0 - level));
            assert!((shape.quantile_function(level)(FORECAST) - expected).abs() < 1e-9);
            assert!((shape.density(FORECAST, expected) / (level * (1.0 - level) / 2.0) - 1.0).abs() < 1e-6);
            let crps = expected - 3.0 - 2.0 * (2.0 * level.ln() + 1.0);
            assert!((shape.crps(FORECAST, expected) / crps - 1.0).abs() < 3e-3, "{level}");
        }
    }

    #[test]
    fn counts_have_whole_quantiles_and_probabilities_that_sum_to_one() {
        let shape = logistic(Support { lowest: Some(0.0), highest: None, step: Some(1.0) }, 0.4);
        assert_eq!(
            [0.01, 0.4, 0.41, 0.9].map(|level| shape.quantile_function(level)(FORECAST)),
            [0.0, 0.0, 2.0, 7.0]
        );
        let chances = Vec::from_iter((0..80).map(|count| shape.density(FORECAST, count.into())));
        assert_eq!((chances[0], chances[1], shape.density(FORECAST, 2.5)), (0.4, 0.0, 0.0));
        assert!((chances.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
