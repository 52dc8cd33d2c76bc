//! All the scores of a model on a table, gathered batch by batch.

use muster_collective::Solo;
use rayon::prelude::*;
use serde::Serialize;

use super::binary::{BinaryScore, Chance};
use crate::score::Scorer;
use crate::{Forecast, Law, Rows, Score};

/// How the forecasts' quantiles at one level fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LevelScore {
    /// Between 0 and 1.
    pub level: f64,
    /// The mean pinball loss.
    pub pinball: f64,
    /// The share of targets below their quantile. Calibrated forecasts keep it at most the level.
    pub below: f64,
    /// The share at or below it, which they keep at least the level.
    pub at_or_below: f64,
}

/// The scores of a model on a table. All are weighted, if the rows are.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assessment {
    /// How many rows had a target.
    pub rows: usize,
    /// RMSE, CRPS and coverage.
    #[serde(flatten)]
    pub score: Score,
    /// The mean over `quantiles`.
    pub pinball: f64,
    /// Only for a model of a yes or no.
    #[serde(flatten)]
    pub binary: Option<BinaryScore>,
    /// At the levels that were asked for.
    pub quantiles: Vec<LevelScore>,
    /// At the levels of a calibration plot, if one was asked for.
    #[serde(skip)]
    pub(super) curve: Vec<LevelScore>,
    /// The share that the intervals of `coverage` should hold.
    #[serde(skip)]
    pub(super) interval: f64,
}

/// Gathers an [`Assessment`].
pub struct Assessor<'a> {
    law: Law<'a>,
    scorer: Scorer,
    interval: f64,
    /// The levels that were asked for, and then those of the plot.
    tallies: Vec<Tally>,
    asked: usize,
    chances: Vec<Chance>,
}

/// Sums in the order of the rows, so that neither batches nor threads change them.
#[derive(Default)]
struct Tally {
    level: f64,
    weight: f64,
    below: f64,
    at_or_below: f64,
    /// A running mean, since the sum of losses in a large unit could overflow.
    pinball: f64,
}

impl Tally {
    fn add(&mut self, law: Law, forecasts: &[Forecast], rows: &Rows) {
        let quantile = law.quantile_function(self.level);
        for (row, (&forecast, target)) in forecasts.iter().zip(&rows.targets).enumerate() {
            let weight = rows.weight(row);
            if weight > 0.0 {
                let error = (target - quantile(forecast)).clamp(f64::MIN, f64::MAX);
                let loss = (self.level * error).max((self.level - 1.0) * error);
                self.weight += weight;
                self.below += weight * f64::from(error < 0.0);
                self.at_or_below += weight * f64::from(error <= 0.0);
                self.pinball += (loss - self.pinball) * (weight / self.weight);
            }
        }
    }

    fn score(&self) -> LevelScore {
        let (below, at_or_below) = (self.below / self.weight, self.at_or_below / self.weight);
        LevelScore { level: self.level, pinball: self.pinball, below, at_or_below }
    }
}

impl<'a> Assessor<'a> {
    /// It scores the quantiles at `levels`, and the central interval that should hold the share `interval` of the targets.
    pub fn new(law: Law<'a>, levels: &[f64], interval: f64, has_curve: bool) -> Self {
        let percents = [1].into_iter().chain((5..100).step_by(5)).chain([99]).filter(|_| has_curve);
        let all = levels.iter().copied().chain(percents.map(|percent| f64::from(percent) / 100.0));
        let tallies = all.map(|level| Tally { level, ..Tally::default() }).collect();
        Self {
            law,
            scorer: Scorer::covering(interval),
            interval,
            tallies,
            asked: levels.len(),
            chances: Vec::new(),
        }
    }

    /// Adds the `forecasts` of the table's next `rows`, which have targets.
    pub fn add(&mut self, forecasts: &[Forecast], rows: &Rows) {
        self.scorer.add(self.law, forecasts, &rows.targets, rows.weights());
        self.tallies.par_iter_mut().for_each(|tally| tally.add(self.law, forecasts, rows));
        if matches!(self.law, Law::Binary) {
            self.chances.extend(rows.targets.iter().enumerate().map(|(row, target)| Chance {
                forecast: forecasts[row].mean,
                ones: rows.weight(row) * target,
                zeros: rows.weight(row) * (1.0 - target),
            }));
        }
    }

    /// The scores, unless no row had any weight.
    pub fn finish(self) -> Option<Assessment> {
        self.tallies.first().filter(|tally| tally.weight > 0.0)?;
        let mut quantiles: Vec<LevelScore> = self.tallies.iter().map(Tally::score).collect();
        let curve = quantiles.split_off(self.asked);
        Some(Assessment {
            rows: self.scorer.rows(),
            score: self.scorer.score(&Solo),
            pinball: quantiles.iter().map(|score| score.pinball / self.asked as f64).sum(),
            binary: (!self.chances.is_empty()).then(|| BinaryScore::of(self.chances)),
            quantiles,
            curve,
            interval: self.interval,
        })
    }
}
