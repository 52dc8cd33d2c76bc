//! Fits on a part of the rows, whose errors on the others tell how far off the model will be.

use super::runner::Task;
use super::{Observer, Step, Training, division};
use crate::calibrate::Residuals;
use crate::fit::Enough;
use crate::model::Tree;
use crate::{Error, Model, Rows, Settings, Simd};

const FOLDS: u64 = 5;
/// A large table spares one row in this many, and at most `MOST_RESIDUALS`.
const SPARED_ONE_IN: u64 = 8;
const MOST_RESIDUALS: u64 = 1 << 17;
/// Where a large table needs another fit, that takes one row in this many.
const TRIED_ONE_IN: u64 = 4;
/// Backtests of related rows are judged on one group in this many, which they do not see at any time.
const JUDGED_ONE_IN: u64 = 3;

/// Fits that have each seen only the rows up to a time.
pub struct Backtests {
    /// The earliest first.
    pub models: Vec<Model>,
    /// The rows that they are judged on, and for each the position of the model that forecasts it.
    rows: Rows,
    windows: Vec<u64>,
}

impl Backtests {
    /// The rows that one of the models is judged on.
    pub fn rows_of(&self, window: usize) -> Rows {
        self.rows.subset(|row| self.windows[row] == window as u64)
    }

    /// The residuals of the earliest `count`.
    pub fn residuals(&self, count: usize, simd: Simd) -> Residuals {
        let windows = Vec::from_iter(self.windows.iter().copied().filter(|&window| window < count as u64));
        let rows = self.rows.subset(|row| self.windows[row] < count as u64);
        Residuals::of_parts(&self.models, rows, &windows, simd)
    }

    /// Cuts all back to the most trees that any of them gained from. After a sudden change one of them may prefer
    /// trees that have learnt nothing, and too few trees cost far more than too many.
    pub fn keep_best_trees(&mut self) -> Enough {
        let best = |model: &Model| {
            let losses = model.history.validation.iter().zip(1..);
            losses.min_by(|one, other| one.0.total_cmp(other.0)).map_or(0, |(_, trees)| trees)
        };
        let trees = self.models.iter().map(best).max().unwrap_or(0);
        self.models.iter_mut().for_each(|model| model.trees.truncate(trees));
        let last_trees = self.models.iter().filter_map(|model| model.trees.last());
        Enough { trees, gain: last_trees.map(Tree::gain).fold(0.0, f64::max) }
    }
}

impl<O: Observer> Training<'_, O> {
    /// One in how many rows a large table spares.
    pub(super) fn spared_one_in(&self) -> u64 {
        SPARED_ONE_IN.max(self.rows / MOST_RESIDUALS)
    }

    /// The rows to take residuals from: all, unless the table is large.
    fn judged(&self, rows: Rows) -> Rows {
        let most = if self.is_large { MOST_RESIDUALS.min(self.rows / SPARED_ONE_IN) } else { self.rows };
        division::thinned(rows, most, self.plan.settings.seed, self.runner.collective)
    }

    /// Grows trees like the model's on `seen`. All that were grown are kept.
    fn try_on(&mut self, mut seen: Rows, validation: Option<&Rows>, settings: &Settings) -> Step<Model, O> {
        if self.is_large {
            seen = division::thinned(seen, self.rows / TRIED_ONE_IN, settings.seed, self.runner.collective);
        }
        let task = Task {
            rows: seen,
            validation,
            settings,
            initial: None,
            enough: None,
            is_final: false,
            is_last: false,
        };
        Ok(self.runner.grow(task)?.0)
    }

    /// Backtests of up to `trees`. If it `validates`, they record their losses, and the latest may stop early.
    pub(super) fn backtest(&mut self, rows: &Rows, trees: usize, validates: bool) -> Step<Backtests, O> {
        let fault =
            "no group of --related has rows that are later than another's; leave out --time or --related";
        Ok(self.try_backtests(rows, trees, validates)?.ok_or_else(|| Error::Plan(fault.to_owned()))?)
    }

    /// The same, or `None` if the groups leave no rows to judge one by.
    pub(super) fn try_backtests(
        &mut self,
        rows: &Rows,
        trees: usize,
        validates: bool,
    ) -> Step<Option<Backtests>, O> {
        let (plan, collective) = (self.plan, self.runner.collective);
        let times = rows.times().expect("a backtest's rows have times");
        let folds = (plan.related.is_some())
            .then(|| division::folds(rows, JUDGED_ONE_IN, plan.settings.seed, collective));
        let is_seen =
            |row: usize, cut: f64| times[row] <= cut && folds.as_ref().is_none_or(|folds| folds[row] != 0);
        let is_judged =
            |row: usize, cut: f64| times[row] > cut && folds.as_ref().is_none_or(|folds| folds[row] == 0);
        let mut cuts = division::cuts(times, collective);
        cuts.retain(|&cut| collective.any((0..rows.count()).any(|row| is_seen(row, cut))));
        let judged = self.judged(rows.subset(|row| cuts.first().is_some_and(|&cut| is_judged(row, cut))));
        let judged_times = judged.times().unwrap_or_default();
        let window_of = |cuts: &[f64], time: f64| cuts.partition_point(|&cut| cut < time) as u64 - 1;
        for window in (0..cuts.len()).rev() {
            if !collective.any(judged_times.iter().any(|&time| time > cuts[window])) {
                cuts.pop();
            }
        }
        if cuts.is_empty() {
            return Ok(None);
        }
        let windows = Vec::from_iter(judged_times.iter().map(|&time| window_of(&cuts, time)));

        let mut settings = Settings { n_estimators: trees, ..plan.settings.clone() };
        let mut models = Vec::new();
        for (window, &cut) in cuts.iter().enumerate().rev() {
            let unseen = validates.then(|| judged.subset(|row| windows[row] == window as u64));
            let model = self.try_on(rows.subset(|row| is_seen(row, cut)), unseen.as_ref(), &settings)?;
            (settings.n_estimators, settings.early_stopping_rounds) = (model.trees(), 0);
            models.insert(0, model);
        }
        Ok(Some(Backtests { models, rows: judged, windows }))
    }

    /// Residuals from fits of `trees` that have each left out a fold. One fold will do if it has many groups.
    pub(super) fn cross_validate(&mut self, rows: &Rows, trees: usize) -> Step<Residuals, O> {
        let (collective, seed) = (self.runner.collective, self.plan.settings.seed);
        let settings = Settings { n_estimators: trees, ..self.plan.settings.clone() };
        let (count, tried) = match FOLDS.min(self.groups) {
            _ if self.can_spare() => (self.spared_one_in(), 1),
            1 => (1, 0),
            count => (count, count),
        };
        let folds = division::folds(rows, count, seed, collective);
        let mut models = Vec::new();
        for fold in 0..tried {
            models.push(self.try_on(rows.subset(|row| folds[row] != fold), None, &settings)?);
        }
        let judged = self.judged(rows.subset(|row| folds[row] < tried));
        // Thinning renumbers rows, but not the groups that a large table with several folds has.
        let parts = if tried > 1 {
            division::folds(&judged, count, seed, collective)
        } else {
            vec![0; judged.count()]
        };
        Ok(Residuals::of_parts(&models, judged, &parts, self.runner.simd))
    }
}
