//! What the trees see of one series from one origin. Nothing after the origin is read, but for the known columns.
//!
//! A forecast is a base and a scale from the [`Baseline`], and the trees give the rest in units of that scale. So most
//! features are other forecasts of the same step, as their distance from the base, and series of any size share the trees.

use muster_boost::{Feature, Simd};
use serde::{Deserialize, Serialize};

use crate::Column;
use crate::baseline::{Baseline, LEAST_FACTOR, mean, mean_of};
use crate::calendar::Calendar;
use crate::law::Support;
use crate::panel::{Layout, Series};

/// The lengths of the rolling means.
const WINDOWS: [usize; 8] = [1, 2, 4, 8, 16, 48, 144, usize::MAX];
/// The levels of the window's quantiles.
const LEVELS: [f64; 4] = [0.25, 0.5, 0.75, 0.9];
/// How many features come of the target, of a known column, and of a past one.
const OF_HISTORY: usize = 39;
const OF_KNOWN: usize = 15;
const OF_PAST: usize = 3;
/// How far to each side of a step its known cells are looked at.
const NEARBY: usize = 16;
/// A series stands still if this share of so many latest values repeat the one before, or that of the last season.
const STILL_SHARE: f64 = 0.8;
const STILL_WINDOW: usize = 48;

/// The features of a layout, each named after the column that it comes from.
pub fn list(layout: &Layout) -> Vec<Feature> {
    let numbers = |column: &Column, count| {
        std::iter::repeat_n(Feature { name: column.name.clone(), ..Feature::default() }, count)
    };
    let own = |column: &Column, others: &[&str]| {
        let categories =
            others.iter().map(|&other| other.to_owned()).chain(column.categories.iter().cloned());
        Feature {
            name: column.name.clone(),
            categories: column.has_words().then(|| categories.collect()),
            ..Feature::default()
        }
    };
    let mut features =
        Vec::from_iter(numbers(&layout.target, OF_HISTORY).chain(numbers(&layout.time, Calendar::FEATURES)));
    features.extend(layout.traits().map(|column| own(column, &[])));
    features.extend(
        layout
            .known
            .iter()
            .flat_map(|column| [own(column, &[""])].into_iter().chain(numbers(column, OF_KNOWN - 1))),
    );
    features.extend(layout.past.iter().flat_map(|column| numbers(column, OF_PAST)));
    features
}

/// What the base and the scale are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Framing {
    /// The smoothed forecast, and its own error.
    #[default]
    Smoothed,
    /// The window's mean and spread. Where series keep coming back to their means, smoothing only adds noise for the trees to undo.
    Steady,
}

/// What turns the trees' numbers into a forecast.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub base: f64,
    pub scale: f64,
    pub support: Support,
    /// Whether the series has had no value for longer than the horizon.
    pub is_stale: bool,
    /// Whether it mostly repeats itself exactly, as a fee or a timetable does.
    pub is_still: bool,
}

/// A series as it was at one time.
pub struct Origin<'a> {
    series: &'a Series,
    layout: &'a Layout,
    period: i64,
    framing: Framing,
    baseline: Baseline,
    support: Support,
    is_still: bool,
    means: [f64; WINDOWS.len()],
    quantiles: [f64; LEVELS.len()],
    /// The share of zeros lately and in all, the steps since the last value that was not 0, and those since the last high one.
    rarity: [f64; 4],
    /// The mean change from step to step lately, and the mean distance from the median.
    unrest: [f64; 2],
    /// The means over the last season and the last three, without the season; and that over the last long season.
    cycle_means: [f64; 3],
    past: Vec<f64>,
}

fn tail(values: &[f64], length: usize) -> &[f64] {
    &values[values.len().saturating_sub(length)..]
}

fn quantiles_of(values: &[f64]) -> [f64; LEVELS.len()] {
    let mut known = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
    let (count, mut first) = (known.len(), 0);
    LEVELS.map(|level| {
        let place = (level * count as f64) as usize;
        let before = std::mem::replace(&mut first, place);
        if count == 0 {
            f64::NAN
        } else {
            *known[before..].select_nth_unstable_by(place - before, f64::total_cmp).1
        }
    })
}

/// Whether the latest `values` are mostly those of `lag` steps before. Zero after zero tells nothing, as sparse series have that too.
fn repeats(values: &[f64], lag: usize) -> bool {
    let pairs = values.iter().rev().zip(values.iter().rev().skip(lag)).take(STILL_WINDOW);
    let telling = pairs.filter(|(after, before)| after.abs() + before.abs() > 0.0);
    let (same, count) = telling
        .fold((0.0, 0.0), |(same, count), (after, before)| (same + f64::from(after == before), count + 1.0));
    // One more, so that a few values do not agree by chance.
    same >= STILL_SHARE * (count + 1.0)
}

impl<'a> Origin<'a> {
    /// `period` is not before the start of `series`.
    pub fn of(series: &'a Series, period: i64, layout: &'a Layout, framing: Framing, simd: Simd) -> Self {
        let baseline = Baseline::of(series, period, layout, simd);
        let (window, adjusted) =
            (tail(series.until(baseline.last), baseline.adjusted.len()), &baseline.adjusted);
        let (quantiles, latest) =
            (quantiles_of(adjusted), |values, length| mean_of(tail(values, length), |value| value));
        let zeros = |length| mean_of(tail(window, length), |value| f64::from(value == 0.0));
        let since = |values: &[f64], is_it: &dyn Fn(f64) -> bool| {
            values.iter().rev().take_while(|&&value| !is_it(value)).count() as f64
        };
        let changes = tail(adjusted, 17).windows(2).map(|pair| (pair[1] - pair[0]).abs());
        let of_past = |column: usize| {
            let lately = |length: i64| mean((0..length).map(|back| series.covariate(column, period - back)));
            [lately(1), lately(1) - lately(8), lately(4) / lately(48)]
        };
        let seasons = layout.seasons;
        Self {
            series,
            layout,
            period,
            framing,
            support: Support::of(window, layout),
            is_still: repeats(window, 1) || repeats(window, seasons.short),
            means: WINDOWS.map(|length| latest(adjusted, length)),
            quantiles,
            rarity: [
                zeros(28),
                zeros(usize::MAX),
                since(window, &|value| value.abs() > 0.0),
                since(adjusted, &|value| value >= quantiles[3]),
            ],
            unrest: [mean(changes), mean_of(adjusted, |value| (value - quantiles[1]).abs())],
            cycle_means: [
                latest(adjusted, seasons.short),
                latest(adjusted, 3 * seasons.short),
                latest(series.until(period), seasons.long),
            ],
            past: (layout.known.len()..).take(layout.past.len()).flat_map(of_past).collect(),
            baseline,
        }
    }

    /// The mean of the latest values that lie whole cycles before `period`, of at most `count` cycles, and each with
    /// `around` steps to both sides.
    fn cycles_before(&self, period: i64, length: usize, count: i64, around: i64) -> f64 {
        let length = length as i64;
        let first = (period + around - self.period + length - 1) / length;
        let periods = (first..first + count)
            .flat_map(|cycles| (-around..=around).map(move |off| period - cycles * length + off));
        if length > 1 { mean(periods.map(|period| self.series.value(period))) } else { f64::NAN }
    }

    /// The level that the base has, without season and effects, where smoothing gives `smoothed`.
    fn level(&self, smoothed: f64) -> f64 {
        let steady = self.means[WINDOWS.len() - 1];
        if self.framing == Framing::Steady && !steady.is_nan() { steady } else { smoothed }
    }

    /// What each known column adds to the base of a `step` ahead, in turn.
    pub fn effects(&self, step: usize) -> impl Iterator<Item = f64> {
        let (period, baseline) = (self.period + step as i64, &self.baseline);
        let level = self.level(baseline.smoothing.ahead((period - baseline.last) as f64).blend);
        let plain = baseline.season.with(level, (period - baseline.first) as usize);
        baseline.effects.iter().enumerate().scan(plain, move |value, (column, effect)| {
            let before = std::mem::replace(value, effect.with(*value, self.series.covariate(column, period)));
            Some(*value - before)
        })
    }

    /// Appends the features of a `step` ahead to `row`.
    pub fn write(&self, step: usize, row: &mut Vec<f32>) -> Frame {
        let Self { series, layout, baseline, .. } = self;
        let (period, seasons, smoothing) = (self.period + step as i64, layout.seasons, &baseline.smoothing);
        let (lead, place) = ((period - baseline.last) as f64, (period - baseline.first) as usize);
        let (smoothed, restored, gain) =
            (smoothing.ahead(lead), baseline.restored(0.0, series, period), baseline.gain(series, period));
        // Errors grow with a level, but not as fast.
        let root = gain.max(LEAST_FACTOR).sqrt();
        let scale = match self.framing {
            Framing::Smoothed => baseline.error * smoothing.growth(lead) * root * root.sqrt(),
            Framing::Steady => self.unrest[1].max(baseline.error) * root.sqrt(),
        };
        let restore = |value: f64| restored + gain * value;
        let frame = Frame {
            base: self.support.clamp(restore(self.level(smoothed.blend))),
            scale,
            support: self.support,
            is_stale: self.period - baseline.last > layout.horizon as i64,
            is_still: self.is_still,
        };
        let per_scale = scale.recip();
        let (beside, sized) = (|value: f64| (value - frame.base) * per_scale, |value: f64| value * per_scale);
        let mut push =
            |values: &[f64]| row.extend(values.iter().map(|&value| value.clamp(-1e30, 1e30) as f32));

        // Only counts have a size that means the same in any table.
        let size = if layout.is_whole { scale } else { 0.0 };
        push(&[step as f64, lead - step as f64, baseline.adjusted.len() as f64, sized(frame.base), size]);
        push(&[smoothing.rate, smoothing.power, sized(smoothing.slope * lead), baseline.season.strength]);
        push(&[sized(baseline.season.with(smoothed.blend, place) - smoothed.blend)]);
        smoothed.families.iter().for_each(|families| push(&families.map(restore).map(beside)));
        push(&self.means.map(restore).map(beside));
        push(&self.quantiles.map(restore).map(beside));
        push(&self.rarity);
        push(&self.unrest.map(|unrest| unrest / baseline.error));
        // The last season and the last few, on top of the level's change since then.
        let ([one, three, long], last) = (self.cycle_means, self.cycles_before(period, seasons.short, 1, 0));
        push(
            &[
                last,
                last + smoothed.blend - one,
                self.cycles_before(period, seasons.short, 3, 0) + smoothed.blend - three,
            ]
            .map(beside),
        );
        let around = if seasons.long < 250 { 0 } else { (seasons.short as i64 / 2).min(12) };
        push(
            &[
                self.cycles_before(period, seasons.long, 1, around),
                self.cycles_before(period, seasons.long, 4, 0),
            ]
            .map(|own| sized(own - long)),
        );

        push(&layout.calendar.features(period, seasons.short));
        series.traits.iter().for_each(|own| push(&[own.value]));
        for (column, (own, effect)) in layout.known.iter().zip(&baseline.effects).enumerate() {
            let cell_at = |at: i64| {
                if at > self.period + layout.horizon as i64 { f64::NAN } else { series.covariate(column, at) }
            };
            let [before, after] = [-1, 1].map(|way| -> [f64; NEARBY] {
                std::array::from_fn(|at| effect.number(cell_at(period + way * (at as i64 + 1))))
            });
            let (cell, number) = (cell_at(period), effect.number(cell_at(period)));
            let category = if cell < own.categories.len() as f64 { cell + 1.0 } else { f64::NAN };
            let added = |cell: f64| sized(effect.with(smoothed.blend, cell) - smoothed.blend);
            let run = |cells: &[f64]| cells.iter().take_while(|&&other| other == number).count() as f64;
            push(&[
                if own.has_words() { category } else { cell },
                added(cell),
                added(cell + 1.0) - added(cell),
                number - effect.usual,
            ]);
            push(&[
                number / effect.usual,
                run(&before),
                run(&after),
                run(&before) + run(&after),
                beside(self.like_lately(column, cell)),
            ]);
            for cells in [before, after] {
                push(&[1, 3, 10].map(|length| mean_of(&cells[..length], |other| other) - number));
            }
        }
        push(&self.past);
        frame
    }

    /// The mean of the latest values at which a known column had this `cell`.
    fn like_lately(&self, column: usize, cell: f64) -> f64 {
        let (cells, values) = (&self.series.covariates[column], self.series.until(self.baseline.last));
        let pairs = cells.iter().zip(values).rev().take(200);
        mean(pairs.filter(|(own, _)| f64::from(**own) == cell).map(|(_, &value)| value).take(21))
    }
}
