//! What one series' own past says of its future, before any tree: [effects] of known columns, a [season], and the level
//! and trend of [smoothing]. Trees cannot extrapolate, and a short series gives them nothing to learn from.

mod effects;
mod season;
mod smoothing;

pub use effects::Effect;
pub use season::Season;
pub use smoothing::Smoothing;

use muster_cpu::Simd;

use crate::panel::{Layout, Series};

/// The values that are looked at: so many, or more if the seasons need that.
const WINDOW: usize = 400;
const WINDOW_SEASONS: usize = 4;
/// The error that a count is given at least, of the size of its rounding.
const ROUNDING: f64 = 0.25;
/// The least factor that a value is divided by, so that a time with next to nothing does not blow up its noise.
pub const LEAST_FACTOR: f64 = 0.1;

pub struct Baseline {
    /// The period of the first value in the window, and that of the last, which is known.
    pub first: i64,
    pub last: i64,
    /// The window, without the effects and the season.
    pub adjusted: Vec<f64>,
    /// One for each known column.
    pub effects: Vec<Effect>,
    pub season: Season,
    pub smoothing: Smoothing,
    /// The usual error one step ahead, which is above 0.
    pub error: f64,
}

/// The mean of those that are known, or NaN.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let known = values.into_iter().filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The same of a `term` of each value. Sums run side by side, as one alone would wait on each addition.
#[inline(always)]
pub fn mean_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (mut sums, mut counts) = ([0.0; 4], [0.0; 4]);
    let (fours, rest) = values.as_chunks::<4>();
    let mut add = |values: &[f64]| {
        for (lane, &value) in values.iter().enumerate() {
            sums[lane] += if value.is_nan() { 0.0 } else { term(value) };
            counts[lane] += if value.is_nan() { 0.0 } else { 1.0 };
        }
    };
    fours.iter().for_each(|four| add(four));
    add(rest);
    sums.iter().sum::<f64>() / counts.iter().sum::<f64>()
}

impl Baseline {
    /// By the values of `series` up to `origin`, which is not before its start.
    pub fn of(series: &Series, origin: i64, layout: &Layout, simd: Simd) -> Self {
        let history = series.until(origin);
        let end =
            history.iter().rposition(|value| !value.is_nan()).expect("a series starts with a value") + 1;
        let start = end.saturating_sub(WINDOW.max(WINDOW_SEASONS * layout.seasons.short));
        let start = start + history[start..].iter().take_while(|value| value.is_nan()).count();
        let (window, first) = (&history[start..end], series.start + start as i64);
        let (mut cleaned, is_positive) = (window.to_vec(), !window.iter().any(|&value| value < 0.0));
        let effect = |(column, own): (usize, &crate::Column)| {
            let cells = (first..).take(window.len()).map(|period| series.covariate(column, period));
            Effect::take_out(&mut cleaned, cells, own.has_words(), is_positive, layout.seasons.short)
        };
        let effects = layout.known.iter().enumerate().map(effect).collect();
        let season = Season::of(&cleaned, layout.seasons.short, is_positive);
        let adjusted = season.without(&cleaned);
        let smoothing = Smoothing::of(&adjusted, layout.horizon, simd);

        // A few values cannot show their own error, and are taken to be off by a part of their size.
        let (count, size) =
            (window.iter().filter(|value| !value.is_nan()).count() as f64, mean_of(window, f64::abs));
        let doubt = size * (0.3 / (count * count * count)).max(1e-9);
        let error =
            libm::hypot(libm::hypot(smoothing.error, doubt), if layout.is_whole { ROUNDING } else { 0.0 });
        let error = if error > 1e-290 { error } else { 1e-290 };
        Self { first, last: first + window.len() as i64 - 1, adjusted, effects, season, smoothing, error }
    }

    /// A value without season and effects, as it would be at `period`.
    pub fn restored(&self, value: f64, series: &Series, period: i64) -> f64 {
        let seasonal = self.season.with(value, (period - self.first) as usize);
        let effects = self.effects.iter().enumerate();
        effects.fold(seasonal, |value, (column, effect)| effect.with(value, series.covariate(column, period)))
    }

    /// What season and effects multiply by at `period`.
    pub fn gain(&self, series: &Series, period: i64) -> f64 {
        (self.restored(self.error, series, period) - self.restored(0.0, series, period)) / self.error
    }
}
