//! Forecasts from past origins beside what came: their scores, and what they teach of intervals and sums.
//!
//! All ranks get all outcomes in one order, so each works out the same.

use std::collections::BTreeMap;

use muster_boost::{Machine, Purpose};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::baseline::mean;
use crate::examples::{Case, Examples};
use crate::law::{Calibrations, Law, pinball};
use crate::model::Trees;
use crate::panel::Series;
use crate::sums::Dependence;
use crate::{Layout, Panel, normal};

/// So many outcomes of a series tell about as much as one independent one: they share its errors, or are the same value.
const OUTCOMES_PER_CASE: f64 = 4.0;
/// One outcome counts for at most so many of its series' usual changes.
const WORST: f64 = 100.0;
/// The values that a series' usual change is taken from.
const NAIVE_WINDOW: usize = 1500;
const TRACES: usize = 6;

/// How some forecasts fared. Lower is better, but for the coverage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Twice the pinball loss over the deciles, in units of each series' mean change from one season to the next.
    pub loss: f64,
    /// The same of the seasonal naive forecast, with normal intervals.
    pub naive_loss: f64,
    /// The absolute error of the median, in those units.
    pub mase: f64,
    /// The same of the seasonal naive forecast.
    pub naive_mase: f64,
    /// The continuous ranked probability score, in the target's units.
    pub crps: f64,
    /// The root mean squared error of the means.
    pub rmse: f64,
    /// The share of outcomes in their central 80% interval. A count on an end of it counts in part.
    pub coverage: f64,
}

/// How a model did on the latest times of its table, which its trees had not seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backtest {
    /// How many origins it forecast from.
    pub origins: usize,
    /// How many outcomes those had.
    pub outcomes: usize,
    /// Over all steps.
    pub scores: Scores,
    /// Each step that had outcomes, with its own.
    pub by_step: Vec<(usize, Scores)>,
    /// Whether the hierarchical loss did better, and so was used.
    pub is_hierarchical: bool,
    /// For some origins, each period of the total of the series that took part: what came, the mean, and the 80% interval.
    pub(crate) traces: Vec<Vec<(i64, [f64; 4])>>,
}

/// One forecast, and what came.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    /// The position of its series among [`Outcomes::groups`].
    pub series: usize,
    pub origin: i64,
    pub step: usize,
    pub law: Law,
    pub value: f64,
    /// That of the dithered value.
    position: f64,
    naive: Naive,
}

/// The last value at the same place in the season.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Naive {
    mean: f64,
    sd: f64,
    /// The series' mean absolute change from one season to the next.
    unit: f64,
}

impl Naive {
    /// Those of all steps from one origin.
    fn from(series: &Series, origin: i64, season: usize) -> impl Fn(usize) -> Self {
        let all = series.until(origin);
        let season = if all.len() > season { season } else { 1 };
        let window = &all[all.len().saturating_sub(NAIVE_WINDOW.max(2 * season))..];
        let changes = move || {
            window
                .iter()
                .zip(&window[season.min(window.len())..])
                .map(|(before, after)| (after - before).abs())
        };
        let unit = mean(changes());
        let sd = unit * mean(changes().map(|change| (change / unit) * (change / unit))).sqrt();
        move |step| {
            let (period, first) = (origin + step as i64, step.div_ceil(season));
            let earlier = (first..=first + window.len() / season)
                .map(|cycles| (cycles, series.value(period - (cycles * season) as i64)));
            let (cycles, mean) = earlier
                .into_iter()
                .find(|(_, value)| !value.is_nan())
                .unwrap_or((first, mean(window.iter().copied())));
            Self { mean, sd: sd * (cycles as f64).sqrt(), unit }
        }
    }
}

pub struct Outcomes {
    /// By origin, series and step.
    all: Vec<Outcome>,
    /// For each series, its group in each of the traits.
    groups: Vec<Vec<u64>>,
}

impl Outcomes {
    pub fn of(panel: &Panel, examples: &Examples, trees: &Trees, seed: u64, machine: Machine) -> Self {
        let (mut own, mut groups, mut laws) =
            (Vec::new(), Vec::new(), trees.laws(examples, machine.simd).into_iter());
        for cases in examples.cases.chunk_by(|one, other| one.series == other.series) {
            let series = &panel.series[cases[0].series];
            for cases in cases.chunk_by(|one, other| one.origin == other.origin) {
                let naive = Naive::from(series, cases[0].origin, panel.layout.seasons.short);
                let draws = series.stream(seed, Purpose::Members).fork(cases[0].origin as u64);
                for (&Case { origin, step, frame, outcome: value, .. }, law) in cases.iter().zip(&mut laws) {
                    let position =
                        law.position(law.support.dithered(value, draws.uniform(step as u64), frame.scale));
                    own.extend((!value.is_nan()).then(|| Outcome {
                        series: groups.len(),
                        origin,
                        step,
                        law,
                        value,
                        position,
                        naive: naive(step),
                    }));
                }
            }
            groups.push(Vec::from_iter(series.traits.iter().map(|own| own.group)));
        }
        let mut outcomes = Self { all: Vec::new(), groups: Vec::new() };
        let collective = machine.collective;
        for (own, groups) in
            if collective.size() == 1 { vec![(own, groups)] } else { collective.gather((own, groups)) }
        {
            let before = outcomes.groups.len();
            outcomes
                .all
                .extend(own.into_iter().map(|own: Outcome| Outcome { series: before + own.series, ..own }));
            outcomes.groups.extend(groups);
        }
        outcomes.all.sort_by_key(|own| own.origin);
        outcomes
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn calibrations(&self, is_used: impl Fn(&Outcome) -> bool) -> Calibrations {
        let used = self.all.iter().filter(|own| is_used(own));
        Calibrations::learn(used.map(|own| (own.step, &own.law, own.position)), OUTCOMES_PER_CASE)
    }

    /// Each outcome's own scores. The earlier origins are calibrated by the later, and
    /// the other way round.
    fn scores(&self) -> Vec<Scores> {
        let middle = self.all[self.all.len() / 2].origin;
        let halves =
            [false, true].map(|is_later| self.calibrations(|own| (own.origin >= middle) != is_later));
        let deciles: [(f64, f64); 9] =
            std::array::from_fn(|at| ((at + 1) as f64 / 10.0, normal::score_of((at + 1) as f64 / 10.0)));
        let of = |own: &Outcome| {
            let (calibration, naive) =
                (halves[usize::from(own.origin >= middle)].of(&own.law, own.step), own.naive);
            let scaled =
                |error: f64| if naive.unit > 0.0 { (error / naive.unit).min(WORST) } else { f64::NAN };
            let loss = |quantile: &dyn Fn(f64) -> f64| {
                scaled(mean(deciles.map(|(level, score)| pinball(level, own.value - quantile(score)))))
            };
            let [low, high] = [deciles[0].1, deciles[8].1].map(|score| calibration.position(score));
            Scores {
                loss: loss(&|score| own.law.quantile(calibration, score)),
                naive_loss: loss(&|score| naive.mean + naive.sd * score),
                mase: scaled((own.value - own.law.quantile(calibration, 0.0)).abs()),
                naive_mase: scaled((own.value - naive.mean).abs()),
                crps: own.law.crps(calibration, own.value),
                rmse: (own.value - own.law.mean).abs(),
                coverage: f64::from((low..=high).contains(&own.position)),
            }
        };
        self.all.par_iter().map(of).collect()
    }

    pub fn loss(&self) -> f64 {
        mean(self.scores().into_iter().map(|scores| scores.loss))
    }

    /// The root mean squared error of the means: in each series' units, and of the totals.
    pub fn errors_of_means(&self) -> [f64; 2] {
        let scaled = self
            .all
            .iter()
            .filter(|own| own.naive.unit > 0.0)
            .map(|own| ((own.value - own.law.mean) / own.naive.unit).abs().min(WORST));
        let mut totals = BTreeMap::<(i64, usize), f64>::new();
        self.all
            .iter()
            .for_each(|own| *totals.entry((own.origin, own.step)).or_default() += own.value - own.law.mean);
        [root_mean_square(scaled), root_mean_square(totals.into_values())]
    }

    pub fn conclude(
        self,
        layout: &Layout,
        is_hierarchical: bool,
    ) -> (Calibrations, Dependence, Option<Backtest>) {
        let calibrations = self.calibrations(|_| true);
        let dependence = Dependence::learn(&self.all, &self.groups, &calibrations, layout.horizon);
        if self.is_empty() {
            return (calibrations, dependence, None);
        }
        let each = self.scores();
        let mut by_step = BTreeMap::<usize, Vec<Scores>>::new();
        self.all
            .iter()
            .zip(&each)
            .for_each(|(own, scores)| by_step.entry(own.step).or_default().push(*scores));
        let by_origin = Vec::from_iter(self.all.chunk_by(|one, other| one.origin == other.origin));
        // The latest origins whose horizons do not overlap.
        let (mut traces, mut free_until) = (Vec::new(), i64::MAX);
        for outcomes in by_origin.iter().rev() {
            let (origin, steps) =
                (outcomes[0].origin, outcomes.iter().map(|own| own.step).max().unwrap_or(0));
            let is_whole = steps == layout.horizon || origin == by_origin[0][0].origin;
            if traces.len() < TRACES && is_whole && origin + (steps as i64) <= free_until {
                traces.insert(0, dependence.trace(outcomes, &self.groups, &calibrations, layout.horizon));
                free_until = origin;
            }
        }
        let backtest = Backtest {
            origins: by_origin.len(),
            outcomes: each.len(),
            scores: Scores::mean_of(&each),
            by_step: by_step.into_iter().map(|(step, own)| (step, Scores::mean_of(&own))).collect(),
            is_hierarchical,
            traces,
        };
        (calibrations, dependence, Some(backtest))
    }
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    let (root, count) =
        values.fold((0.0, 0.0f64), |(root, count), value| (libm::hypot(root, value), count + 1.0));
    root / count.sqrt()
}

impl Scores {
    fn mean_of(all: &[Self]) -> Self {
        let of = |field: fn(&Self) -> f64| mean(all.iter().map(field));
        Self {
            loss: of(|own| own.loss),
            naive_loss: of(|own| own.naive_loss),
            mase: of(|own| own.mase),
            naive_mase: of(|own| own.naive_mase),
            crps: of(|own| own.crps),
            rmse: root_mean_square(all.iter().map(|own| own.rmse)),
            coverage: of(|own| own.coverage),
        }
    }
}
