//! A series' season, by classical decomposition: what each place in the cycle has beside a moving average.

use super::{LEAST_FACTOR, mean, mean_of};

/// A cycle counts half as much after so many cycles, and this share of all that there are.
const HALF_LIFE: f64 = 3.0;
const HALF_LIFE_SHARE: f64 = 0.2;
/// Where they fit about alike, ratios are the safer guess.
const RATIO_LEEWAY: f64 = 1.05;

/// The weighted sums of one place in the cycle, over what lies `beside` the trend and the `unit` that its part would multiply.
#[derive(Clone, Copy, Default)]
struct Place {
    weight: f64,
    beside: f64,
    units: f64,
    /// Of beside², beside · unit and unit².
    squares: [f64; 3],
    /// Of beside² / unit, and of weight · unit.
    relative_squares: f64,
    squared_weights: f64,
}

impl Place {
    fn add(&mut self, beside: f64, unit: f64, weight: f64) {
        if !beside.is_nan() && unit > 0.0 {
            let (weighted, units) = (weight * beside, weight * unit);
            *self = Self {
                weight: self.weight + weight,
                beside: self.beside + weighted,
                units: self.units + units,
                squares: [
                    self.squares[0] + weighted * beside,
                    self.squares[1] + weighted * unit,
                    self.squares[2] + units * unit,
                ],
                relative_squares: self.relative_squares + weighted * beside / unit,
                squared_weights: self.squared_weights + weight * units,
            };
        }
    }
}

#[derive(Default)]
pub struct Season {
    /// For each place in the cycle from the window's start on: what is added, or as a ratio what is gained. Empty for none.
    parts: Vec<f64>,
    is_ratio: bool,
    /// The share of the parts' variance that is no noise.
    pub strength: f64,
}

/// The centred mean over one cycle. Near the ends it goes on in a straight line.
fn moving_average(values: &[f64], length: usize) -> Vec<f64> {
    let (mut sums, mut so_far) = (vec![(0.0, 0.0); values.len() + 1], (0.0, 0.0));
    for (value, sums) in values.iter().zip(&mut sums[1..]) {
        so_far = if value.is_nan() { so_far } else { (so_far.0 + value, so_far.1 + 1.0) };
        *sums = so_far;
    }
    let (half, odd) = (length / 2, length % 2);
    let centred = |at: usize| {
        let [a, b, c, d] =
            [at - half, at + half + odd, at + 1 - half - odd, at + half + 1].map(|end| sums[end]);
        (b.0 - a.0 + d.0 - c.0) / (b.1 - a.1 + d.1 - c.1)
    };
    let inner = Vec::from_iter((half..values.len() - half).map(centred));
    let (last, reach) = (inner.len() - 1, length.min(inner.len() - 1));
    let slopes =
        [inner[reach] - inner[0], inner[last] - inner[last - reach]].map(|rise| rise / reach.max(1) as f64);
    let before = (1..=half).rev().map(|steps| inner[0] - slopes[0] * steps as f64);
    let after = (1..=half).map(|steps| inner[last] + slopes[1] * steps as f64);
    before.chain(inner.iter().copied()).chain(after).collect()
}

impl Season {
    /// That of `values` with a cycle of `length`. It takes two cycles to tell one from a trend.
    pub fn of(values: &[f64], length: usize, may_be_ratio: bool) -> Self {
        if length < 2 || values.len() < 2 * length {
            return Self::default();
        }
        let size = mean_of(values, f64::abs).max(f64::MIN_POSITIVE);
        let values = Vec::from_iter(values.iter().map(|value| value / size));
        let trend = moving_average(&values, length);
        let (mut sums, sums_error) = Self::fitted(&values, &trend, length, false);
        if may_be_ratio {
            let (ratios, error) = Self::fitted(&values, &trend, length, true);
            if error < RATIO_LEEWAY * sums_error {
                return ratios;
            }
        }
        sums.parts.iter_mut().for_each(|part| *part *= size);
        sums
    }

    /// With its sum of squared errors. Noise is taken to grow with the root of the level, as that of counts does.
    fn fitted(values: &[f64], trend: &[f64], length: usize, is_ratio: bool) -> (Self, f64) {
        let half_life = HALF_LIFE + HALF_LIFE_SHARE * (values.len() / length) as f64;
        let (fading, mut weight) = (libm::pow(0.5, (length as f64 * half_life).recip()), 1.0);
        let mut places = vec![Place::default(); length];
        for (values, trend) in values.chunks(length).zip(trend.chunks(length)).rev() {
            for ((value, trend), place) in values.iter().zip(trend).zip(&mut places).rev() {
                weight *= fading;
                place.add(value - trend, if is_ratio { *trend } else { 1.0 }, weight);
            }
        }
        let mut parts = Vec::from_iter(places.iter().map(|place| place.beside / place.units));
        let level = mean(parts.iter().copied());
        parts.iter_mut().for_each(|part| *part = if part.is_nan() { 0.0 } else { *part - level });
        let seen = || places.iter().zip(&parts).filter(|(place, _)| place.units > 0.0);
        let error: f64 = seen()
            .map(|(place, part)| place.squares[0] - part * (2.0 * place.squares[1] - part * place.squares[2]))
            .sum();
        let misses: f64 = seen()
            .map(|(place, part)| place.relative_squares - part * (2.0 * place.beside - part * place.units))
            .sum();
        let freedom: f64 = seen().map(|(place, _)| place.weight - place.squared_weights / place.units).sum();
        let noise = mean(seen().map(|(place, _)| place.squared_weights / (place.units * place.units)))
            * misses.max(0.0)
            / freedom.max(1e-9);
        let strength = (1.0 - noise / mean(parts.iter().map(|part| part * part))).max(0.0);
        parts.iter_mut().for_each(|part| *part *= strength);
        (Self { parts, is_ratio, strength }, error)
    }

    /// The window's `values` without the season. One whose place has next to nothing tells nothing of the level.
    pub fn without(&self, values: &[f64]) -> Vec<f64> {
        let without = |(value, part): (&f64, &f64)| match 1.0 + part {
            _ if !self.is_ratio => value - part,
            factor if factor < LEAST_FACTOR => f64::NAN,
            factor => value / factor,
        };
        if self.parts.is_empty() {
            values.to_vec()
        } else {
            values.iter().zip(self.parts.iter().cycle()).map(without).collect()
        }
    }

    fn part(&self, at: usize) -> f64 {
        if self.parts.is_empty() { 0.0 } else { self.parts[at % self.parts.len()] }
    }

    pub fn with(&self, value: f64, at: usize) -> f64 {
        if self.is_ratio { value * (1.0 + self.part(at)).max(0.0) } else { value + self.part(at) }
    }
}
