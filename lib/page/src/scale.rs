//! From values to places along an axis, and round values to label it with.

use crate::words::rounded;

const TICKS: f64 = 5.0;
/// The share of an axis that is left empty at each end.
const MARGIN: f64 = 0.04;

/// How an axis is divided.
#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    /// Evenly.
    Linear,
    /// By ratios. Values must be positive.
    Log,
    /// Into named bands; a value is a band's index.
    Bands(Vec<String>),
}

impl Scale {
    /// Logarithmic if the values are positive and most would otherwise be squeezed into one end.
    pub fn suiting(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values.into_iter());
        if low > 0.0 && high > 30.0 * low { Self::Log } else { Self::Linear }
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values
        .filter(|value| value.is_finite())
        .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

/// A scale, stretched over the values that a chart shows.
pub struct Ruler<'a> {
    scale: &'a Scale,
    low: f64,
    high: f64,
}

impl<'a> Ruler<'a> {
    pub fn over(scale: &'a Scale, values: impl Iterator<Item = f64>) -> Self {
        // Halved, so that the width of any range of floats is a float too.
        let (low, high) = match (scale, extent(values.map(|value| Self::stretch(scale, value)))) {
            (Scale::Bands(names), _) => (-0.25, names.len() as f64 / 2.0 - 0.25),
            (_, (low, high)) if low < high => (low - MARGIN * (high - low), high + MARGIN * (high - low)),
            (_, (low, high)) if low == high => {
                (low - 0.5_f64.max(low.abs() / 10.0), high + 0.5_f64.max(low.abs() / 10.0))
            }
            _ => (0.0, 0.5),
        };
        Self { scale, low, high }
    }

    fn stretch(scale: &Scale, value: f64) -> f64 {
        (if *scale == Scale::Log { value.log10() } else { value }) / 2.0
    }

    fn share(&self, value: f64) -> f64 {
        (Self::stretch(self.scale, value) - self.low) / (self.high - self.low)
    }

    /// Where a value lies, from 0 to 1. One beyond an end is at that end.
    pub fn place(&self, value: f64) -> f64 {
        if self.share(value).is_nan() { 0.0 } else { self.share(value).clamp(0.0, 1.0) }
    }

    /// Whether a value lies within `widths` of the ruler's own width from it.
    pub fn is_within(&self, widths: f64, value: f64) -> bool {
        (-widths..=1.0 + widths).contains(&self.share(value))
    }

    /// Values with their labels.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let (low, high) = (2.0 * self.low, 2.0 * self.high);
        let values = match self.scale {
            Scale::Bands(names) => return (0..).map(f64::from).zip(names.iter().cloned()).collect(),
            Scale::Linear => round_values(low, high),
            Scale::Log if high - low < 0.8 => round_values(10_f64.powf(low), 10_f64.powf(high)),
            Scale::Log => {
                let digits: &[f64] = if high - low < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let decades =
                    (low.floor() as i32..=high as i32).step_by(((high - low) / TICKS).max(1.0) as usize);
                let values =
                    decades.flat_map(|decade| digits.iter().map(move |digit| digit * 10_f64.powi(decade)));
                values.filter(|value| (low..=high).contains(&value.log10())).collect()
            }
        };
        values.into_iter().map(|value| (value, rounded(value, 10))).collect()
    }
}

/// Multiples of 1, 2 or 5 times a power of ten.
fn round_values(low: f64, high: f64) -> Vec<f64> {
    let least = (high - low) / (TICKS + 1.0);
    let power = 10_f64.powf(least.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= least).unwrap_or(10.0) * power;
    let multiples = (0..=TICKS as u32 + 1).map(|index| ((low / step).ceil() + f64::from(index)) * step);
    multiples.filter(|&value| value <= high).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::short;

    fn labels(scale: &Scale, values: &[f64]) -> Vec<String> {
        Ruler::over(scale, values.iter().copied()).ticks().into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(&Scale::Linear, &[-0.1, 0.33]), ["-0.1", "0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels(&Scale::Log, &[1e-5, 0.1]), ["1e-5", "0.0001", "0.001", "0.01", "0.1"]);
        assert_eq!([123_456.0, 0.123_456_7, 1.5e300].map(short), ["123456", "0.12346", "1.5e300"]);
    }

    #[test]
    fn odd_values_still_get_a_place() {
        for values in [&[][..], &[7.0], &[1e300], &[f64::MIN, f64::MAX]] {
            let ruler = Ruler::over(&Scale::Linear, values.iter().copied());
            assert!(
                values.iter().all(|&value| (0.0..=1.0).contains(&ruler.place(value)))
                    && ruler.ticks().len() <= 7
            );
        }
    }
}
