//! All the scores of a model on a table, gathered batch by batch.

use muster_collective::Solo;
use rayon::prelude::*;
use serde::Serialize;

use super::classes::{ClassScore, ClassTally};
use crate::model::Outlook;
use crate::score::Scorer;
use crate::{Forecast, Law, Model, Rows, Score};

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
    /// RMSE, CRPS and coverage. More than two classes have no such scores, and no quantiles.
    #[serde(flatten)]
    pub score: Option<Score>,
    /// The mean over `quantiles`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinball: Option<f64>,
    /// Only for a model of classes, or of a yes or no.
    #[serde(flatten)]
    pub classes: Option<ClassScore>,
    /// At the levels that were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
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
    classes: Option<ClassTally>,
    has_mean: bool,
    rows: usize,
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
    pub fn new(model: &'a Model, levels: &[f64], interval: f64, has_curve: bool) -> Self {
        let percents = [1].into_iter().chain((5..100).step_by(5)).chain([99]).filter(|_| has_curve);
        let all = levels.iter().copied().chain(percents.map(|percent| f64::from(percent) / 100.0));
        let tallies = all.map(|level| Tally { level, ..Tally::default() }).collect();
        Self {
            law: model.law(),
            scorer: Scorer::covering(interval),
            interval,
            tallies,
            asked: levels.len(),
            classes: matches!(model.law(), Law::Binary).then(|| ClassTally::new(&model.schema.classes)),
            has_mean: model.sums_per_row() == 1,
            rows: 0,
        }
    }

    /// Adds the `outlook` of the table's next `rows`, which have targets.
    pub fn add(&mut self, outlook: &Outlook, rows: &Rows) {
        self.rows += rows.count();
        self.classes.iter_mut().for_each(|classes| classes.add(outlook, rows));
        if self.has_mean {
            self.scorer.add(self.law, &outlook.forecasts, &rows.targets, rows.weights());
            self.tallies.par_iter_mut().for_each(|tally| tally.add(self.law, &outlook.forecasts, rows));
        }
    }

    /// The scores, unless there were no rows. Some row must have had weight.
    pub fn finish(self) -> Option<Assessment> {
        self.tallies.first().filter(|_| self.rows > 0)?;
        let mut quantiles = Vec::from_iter(self.tallies.iter().filter(|_| self.has_mean).map(Tally::score));
        let curve = quantiles.split_off(self.asked.min(quantiles.len()));
        Some(Assessment {
            rows: self.rows,
            score: self.has_mean.then(|| self.scorer.score(&Solo)),
            pinball: self
                .has_mean
                .then(|| quantiles.iter().map(|score| score.pinball / self.asked as f64).sum()),
            classes: self.classes.map(ClassTally::finish),
            quantiles,
            curve,
            interval: self.interval,
        })
    }
}
