//! Which rows each fit sees: fits on a part of them, whose errors on the others tell how far off the model will be.

use super::trainer::{Halt, Task, Trainer};
use crate::bins::Binning;
use crate::calibrate::Residuals;
use crate::fit::TreeGoal;
use crate::{Error, Model, Rows, Simd, TreeSettings, folds};

/// A smaller table is cross-validated. A larger one has enough rows to spare some.
const LARGE_ROWS: u64 = 80_000;
/// A wide table costs as much with fewer rows.
const LARGE_CELLS: u64 = 10_000_000;
/// With fewer groups of rows, the trees would miss those that are spared, which would also be too few to judge by.
const MANY_GROUPS: u64 = LARGE_ROWS / 4;
const FOLDS: u64 = 5;
/// A large table spares one row in this many, and at most `MOST_RESIDUALS`.
const SPARED_ONE_IN: u64 = 8;
const MOST_RESIDUALS: u64 = 1 << 17;
/// Where a large table needs another fit, that takes one row in this many.
const TRIED_ONE_IN: u64 = 4;
/// Backtests of related rows are judged on one group in this many, which they do not see at any time.
const JUDGED_ONE_IN: u64 = 3;

/// Fits that have each seen only the rows outside a fold, or as backtests those up to a time.
pub struct Trials {
    /// Of backtests, the earliest first.
    pub models: Vec<Model>,
    /// The rows that they are judged on, and for each the position of the model that forecasts it.
    rows: Rows,
    parts: Vec<u64>,
}

impl Trials {
    pub fn of_one(model: Model, unseen: Rows) -> Self {
        Self { models: vec![model], parts: vec![0; unseen.count()], rows: unseen }
    }

    /// The rows that one of the models is judged on.
    pub fn rows_of(&self, part: usize) -> Rows {
        self.rows.subset(|row| self.parts[row] == part as u64)
    }

    /// The residuals of at most the first `count`.
    pub fn residuals(&self, count: usize, simd: Simd) -> Residuals {
        let count = count.min(self.models.len());
        let parts = Vec::from_iter(self.parts.iter().copied().filter(|&part| part < count as u64));
        let rows = self.rows.subset(|row| self.parts[row] < count as u64);
        Residuals::of_parts(&self.models, rows, &parts, simd)
    }

    /// Cuts all back to the most trees that any of them gained from. After a sudden change one of them may prefer
    /// trees that have learnt nothing, and too few trees cost far more than too many.
    pub fn keep_best_trees(&mut self) -> TreeGoal {
        let best = |model: &Model| {
            let losses = model.history.validation.iter().zip(1..);
            losses.min_by(|one, other| one.0.total_cmp(other.0)).map_or(0, |(_, trees)| trees)
        };
        let trees = self.models.iter().map(best).max().unwrap_or(0);
        self.models.iter_mut().for_each(|model| model.keep_trees(trees));
        TreeGoal { trees, gain: self.models.iter().map(Model::last_gain).fold(0.0, f64::max) }
    }
}

impl Trainer<'_> {
    fn is_large(&self) -> bool {
        let cells = self.rows * self.schema.features.len() as u64;
        self.rows >= LARGE_ROWS || (4 * self.rows >= LARGE_ROWS && cells >= LARGE_CELLS)
    }

    /// Whether a few of the rows are enough to calibrate on.
    fn can_spare(&self) -> bool {
        self.is_large() && self.groups >= MANY_GROUPS
    }

    /// Whether some of the folds would be too few groups to judge by.
    pub fn has_few_groups(&self) -> bool {
        self.groups < self.rows / FOLDS
    }

    /// One in how many rows a large table spares.
    fn spared_one_in(&self) -> u64 {
        SPARED_ONE_IN.max(self.rows / MOST_RESIDUALS)
    }

    /// Each row's fold among `count`.
    fn folds(&self, rows: &Rows, count: u64) -> Vec<u64> {
        folds::assign(rows, count, self.settings.seed, self.machine.collective)
    }

    /// Whether each row of a table that [can spare](Self::can_spare) some is one of those. Whoever names the groups says
    /// that no new row belongs to one, however large it is.
    fn spared(&self, rows: &Rows) -> Vec<bool> {
        let (count, seed) = (self.spared_one_in(), self.settings.seed);
        if self.has_named_groups {
            return self.folds(rows, count).into_iter().map(|fold| fold == 0).collect();
        }
        folds::spared(rows, count, self.groups, seed, self.machine.collective)
    }

    /// About `most` of the rows, if the table is large.
    fn thinned(&self, rows: Rows, most: u64) -> Rows {
        if self.is_large() {
            folds::thinned(rows, most, self.settings.seed, self.machine.collective)
        } else {
            rows
        }
    }

    /// The rows to take residuals from.
    fn judged(&self, rows: Rows) -> Rows {
        self.thinned(rows, MOST_RESIDUALS.min(self.rows / SPARED_ONE_IN))
    }

    /// The rows for the model's own trees, and those that are kept from them for calibration.
    pub fn spare(&self, rows: Rows) -> (Rows, Option<Rows>) {
        // Trees that are continued may have seen any row, so then none can be spared.
        if !(self.is_large() && rows.times.is_none() && self.plan.init_model.is_none()) {
            return (rows, None);
        }
        // The trees of a checkpoint up to version 2 have seen copies of the rows that they spared.
        if self.supervisor.checkpoint.binning == Binning::Quantiles && rows.related.is_some() {
            let seed = self.settings.seed;
            let folds = folds::assign_single_rows(&rows, self.spared_one_in(), seed, self.machine.collective);
            return (rows.subset(|row| folds[row] != 0), None);
        }
        if !self.can_spare() {
            return (rows, None);
        }
        let spared = self.spared(&rows);
        (rows.subset(|row| !spared[row]), Some(rows.subset(|row| spared[row]).detached()))
    }

    /// Grows trees like the model's on `seen`. All that were grown are kept.
    fn try_on(
        &mut self,
        seen: Rows,
        validation: Option<&Rows>,
        settings: TreeSettings,
    ) -> Result<Model, Halt> {
        Ok(self.grow(self.thinned(seen, self.rows / TRIED_ONE_IN), validation, settings, Task::Trial)?.0)
    }

    /// The rows that each backtest sees, and those that they are judged on; `None` if the groups leave no such rows.
    pub fn backtests_of(&self, rows: &Rows) -> Option<(Vec<Rows>, Trials)> {
        let collective = self.machine.collective;
        let times = rows.times.as_deref().expect("a backtest's rows have times");
        let folds = self.has_named_groups.then(|| self.folds(rows, JUDGED_ONE_IN));
        let is_seen =
            |row: usize, cut: f64| times[row] <= cut && folds.as_ref().is_none_or(|folds| folds[row] != 0);
        let is_judged =
            |row: usize, cut: f64| times[row] > cut && folds.as_ref().is_none_or(|folds| folds[row] == 0);
        let mut cuts = folds::cuts(times, collective);
        cuts.retain(|&cut| collective.any((0..rows.count()).any(|row| is_seen(row, cut))));
        let judged = self.judged(rows.subset(|row| cuts.first().is_some_and(|&cut| is_judged(row, cut))));
        let judged_times = judged.times.as_deref().unwrap_or_default();
        let window_of = |cuts: &[f64], time: f64| cuts.partition_point(|&cut| cut < time) as u64 - 1;
        cuts.retain(|&cut| collective.any(judged_times.iter().any(|&time| time > cut)));
        let parts =
            judged_times.iter().filter(|_| !cuts.is_empty()).map(|&time| window_of(&cuts, time)).collect();
        let seen = Vec::from_iter(cuts.iter().map(|&cut| rows.subset(|row| is_seen(row, cut))));
        (!cuts.is_empty()).then_some((seen, Trials { models: Vec::new(), rows: judged, parts }))
    }

    /// Backtests of up to `trees`. If it `validates`, they record their losses, and the latest may stop early.
    pub fn backtest(&mut self, rows: &Rows, trees: usize, validates: bool) -> Result<Option<Trials>, Halt> {
        let Some((seen, mut trials)) = self.backtests_of(rows) else { return Ok(None) };
        let mut settings = TreeSettings { n_estimators: trees, ..self.settings };
        for (window, seen) in seen.into_iter().enumerate().rev() {
            let unseen = validates.then(|| trials.rows_of(window));
            let model = self.try_on(seen, unseen.as_ref(), settings)?;
            settings = TreeSettings { n_estimators: model.trees(), early_stopping_rounds: 0, ..settings };
            trials.models.insert(0, model);
        }
        Ok(Some(trials))
    }

    /// The rows that each of at least `fewest` folds sees, and those that they are judged on. One fold will do if it has
    /// many groups, and where those are few it takes all.
    pub fn folds_of(&self, rows: &Rows, fewest: u64) -> (Vec<Rows>, Trials) {
        if self.can_spare() {
            let spared = self.spared(rows);
            let judged = self.judged(rows.subset(|row| spared[row]));
            let trials = Trials { models: Vec::new(), parts: vec![0; judged.count()], rows: judged };
            return (vec![rows.subset(|row| !spared[row])], trials);
        }
        let (count, tried) = match FOLDS.min(self.groups) {
            1 => (1, 0),
            count if self.has_few_groups() => (count, count),
            count => (count, count.min(fewest)),
        };
        let folds = self.folds(rows, count);
        let seen = (0..tried).map(|fold| rows.subset(|row| folds[row] != fold)).collect();
        let judged = self.judged(rows.subset(|row| folds[row] < tried));
        // Thinning renumbers rows, but not the groups that a large table with several folds has.
        let parts = match tried {
            ..=1 => vec![0; judged.count()],
            _ if judged.related.is_some() => self.folds(&judged, count),
            _ => folds.into_iter().filter(|&fold| fold < tried).collect(),
        };
        (seen, Trials { models: Vec::new(), rows: judged, parts })
    }

    /// Fits like the model's that have each left out a fold, or the rows after a time.
    pub fn cross_validate(&mut self, rows: &Rows) -> Result<Trials, Halt> {
        if rows.times.is_some() {
            return Ok(self.backtest(rows, self.settings.n_estimators, false)?.ok_or(Error::NoLaterGroup)?);
        }
        let (seen, mut trials) = self.folds_of(rows, FOLDS);
        for seen in seen {
            trials.models.push(self.try_on(seen, None, self.settings)?);
        }
        Ok(trials)
    }
}
