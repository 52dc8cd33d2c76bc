//! Which forecasts of the past are learnt from, and which are the backtest. All follows from hashes of a series and a time.

use muster_boost::Purpose;
use muster_collective::{Collective, Reduction};

use crate::Panel;
use crate::examples::Occasion;

/// The examples to learn from: one for so many values, within these ends.
const VALUES_PER_EXAMPLE: u64 = 25;
const EXAMPLES: [u64; 2] = [250_000, 2_000_000];
/// An origin costs as much as several of its steps, so it gives at least so many.
const FEWEST_STEPS: f64 = 6.0;
/// The backtest takes the latest times that hold this share of the values, but no more than so many horizons.
const LATER_SHARE: f64 = 0.2;
/// A table with so many values holds out half that share.
const LARGE_VALUES: u64 = 2_000_000;
const MOST_HORIZONS: i64 = 13;
/// It has about so many forecasts, from so many origins.
const BACKTEST_CASES: f64 = 150_000.0;
const ORIGINS: [f64; 2] = [8.0, 48.0];
/// A series' first few values are no fair test.
const FEWEST_VALUES: i64 = 3;

pub struct Schedule<'a> {
    panel: &'a Panel,
    seed: u64,
    /// The steps of all ranks' series.
    cells: u64,
    /// The last period that the backtest's trees see.
    pub cut: i64,
    pub is_large: bool,
}

impl<'a> Schedule<'a> {
    pub fn of(panel: &'a Panel, seed: u64, collective: &dyn Collective) -> Self {
        let ([first, last], horizon) = (panel.span, panel.layout.horizon as i64);
        let after = |cut: i64| {
            let own = panel
                .series
                .iter()
                .map(|own| (own.start + own.values.len() as i64 - 1 - cut).clamp(0, own.values.len() as i64));
            collective.reduce(Reduction::Sum, own.sum()) as u64
        };
        let cells = after(first - 1);
        let is_large = cells >= LARGE_VALUES;
        let held_out = LATER_SHARE * cells as f64 / if is_large { 2.0 } else { 1.0 };
        let (mut short, mut long) = (horizon + 1, (MOST_HORIZONS * horizon).max(100));
        while short < long {
            let middle = short.midpoint(long);
            if (after(last - middle) as f64) < held_out { short = middle + 1 } else { long = middle }
        }
        Self { panel, seed, cells, is_large, cut: last - short.min((last - first + 1) / 2) }
    }

    /// Origins all over each series, each with some of its steps that have a value.
    pub fn training(&self) -> Vec<Occasion> {
        let horizon = self.panel.layout.horizon;
        let per_cell =
            (self.cells / VALUES_PER_EXAMPLE).clamp(EXAMPLES[0], EXAMPLES[1]) as f64 / self.cells as f64;
        let steps = per_cell.max(FEWEST_STEPS).min(horizon as f64);
        let mut occasions = Vec::new();
        for (series, own) in self.panel.series.iter().enumerate() {
            let stream = own.stream(self.seed, Purpose::Bagging);
            for origin in (own.start..own.start + own.values.len() as i64 - 1)
                .filter(|&origin| stream.chance(origin as u64, per_cell / steps))
            {
                let stream = stream.fork(origin as u64);
                let is_taken = |&step: &usize| {
                    stream.chance(step as u64, steps / horizon as f64)
                        && !own.value(origin + step as i64).is_nan()
                };
                let steps = Vec::from_iter((1..=horizon).filter(is_taken));
                occasions.extend((!steps.is_empty()).then_some(Occasion { series, origin, steps }));
            }
        }
        occasions
    }

    /// The same origins and all steps for each of some series, so that they can be summed.
    pub fn backtest(&self) -> Vec<Occasion> {
        let (horizon, last) = (self.panel.layout.horizon as i64, self.panel.span[1]);
        let per_origin = (horizon * self.panel.count as i64) as f64;
        // Where there is room, each origin has its whole horizon. A single series needs all that it can get.
        let room = if per_origin > 1000.0 {
            (last - self.cut - horizon + 1).max((last - self.cut) / 2)
        } else {
            last - self.cut
        };
        let count = ((BACKTEST_CASES / per_origin).clamp(ORIGINS[0], ORIGINS[1]) as i64).min(room).max(0);
        let share = BACKTEST_CASES / (per_origin * count as f64);
        let mut occasions = Vec::new();
        for (series, own) in self
            .panel
            .series
            .iter()
            .enumerate()
            .filter(|(_, own)| own.stream(self.seed, Purpose::Thinning).chance(0, share))
        {
            for origin in (0..count).map(|at| self.cut + at * (room - 1) / (count - 1).max(1)) {
                let steps = Vec::from_iter(1..=horizon.min(last - origin) as usize);
                let has_outcome = steps.iter().any(|&step| !own.value(origin + step as i64).is_nan());
                occasions.extend(
                    (has_outcome && origin - own.start + 1 >= FEWEST_VALUES).then_some(Occasion {
                        series,
                        origin,
                        steps,
                    }),
                );
            }
        }
        occasions
    }
}
