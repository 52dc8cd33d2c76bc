//! Grows one recipe on several folds side by side, until the rows that they do not see gain no more.

use std::cell::OnceCell;

use muster_collective::{Collective, Solo};
use rayon::prelude::*;

use super::{EXTRA_ONE_IN, member};
use crate::fit::Fit;
use crate::model::Tree;
use crate::train::checkpoint;
use crate::train::trainer::{Binned, Halt, Trainer};
use crate::validation::Validation;
use crate::{BinnedTable, Error, Model, Rows, Summary, TreeSettings, exact};

/// A loss must fall by this share to count as lower, or a fit would creep on for nothing.
const LEAST_GAIN: f64 = 1e-4;
/// A loss counts there as at least this share of what has been gained, as one that nears 0 could halve for ever.
const NEARLY_PERFECT: f64 = 0.1;

/// Rows to grow trees on, and rows to judge them by.
pub struct Fold<'a> {
    seen: Binned,
    pub unseen: Rows,
    unseen_table: BinnedTable,
    /// That of all ranks' unseen rows.
    weight: f64,
    /// The user's validation rows, which only show how the fit goes.
    shown: Option<(&'a Rows, BinnedTable)>,
    fingerprint: OnceCell<u64>,
}

/// What a recipe came to.
pub struct Outcome {
    pub settings: TreeSettings,
    /// One for each fold, with all trees that were grown.
    pub models: Vec<Model>,
    /// The count of trees to keep, the loss of all folds there, and each one's sums on its unseen rows.
    pub best: usize,
    pub loss: f64,
    pub sums: Vec<Vec<f64>>,
    /// The last loss that was measured, after each tree.
    pub curve: Vec<f64>,
}

impl Outcome {
    /// The first `rounds` of one fold's trees.
    pub fn trees(&self, fold: usize, rounds: usize) -> &[Tree] {
        let model = &self.models[fold];
        &model.trees[..rounds.min(model.trees()) * model.sums_per_row()]
    }

    /// The most that one of the best trees' last gained.
    pub fn last_gain(&self) -> f64 {
        let last = |fold| self.trees(fold, self.best).iter().rev().take(self.models[fold].sums_per_row());
        (0..self.models.len()).flat_map(last).map(Tree::gain).fold(0.0, f64::max)
    }

    /// Takes each fold's model, cut back to its best.
    pub fn into_best(self) -> Vec<Model> {
        let mut models = self.models;
        models.iter_mut().for_each(|model| model.keep_trees(self.best));
        models
    }
}

/// One fold's fit.
struct Runner<'a> {
    fit: Fit<'a>,
    validation: Validation<'a>,
    loss: f64,
    record: Record,
}

impl Runner<'_> {
    fn advance(&mut self, rounds: usize, collective: &dyn Collective) -> Result<(), Error> {
        (0..rounds).try_for_each(|_| self.fit.step(collective))?;
        self.loss = self.validation.follow(&self.fit.model, collective)?;
        Ok(())
    }
}

/// The loss of all `folds`, from each one's.
pub fn pooled(folds: &[Fold], losses: &[f64]) -> f64 {
    let total: f64 = folds.iter().map(|fold| fold.weight).sum();
    // Groups may leave a backtest no rows to be judged on.
    folds
        .iter()
        .zip(losses)
        .filter(|(fold, _)| fold.weight > 0.0)
        .map(|(fold, loss)| loss * (fold.weight / total))
        .sum()
}

/// The least loss so far.
struct Record {
    first: f64,
    least: f64,
}

impl Record {
    fn new(first: f64) -> Self {
        Self { first, least: first }
    }

    /// Takes `loss` if it is lower, and says whether it was.
    fn is_broken_by(&mut self, loss: f64) -> bool {
        let gain = LEAST_GAIN * self.least.abs().max(NEARLY_PERFECT * (self.first - self.least));
        let is_lower = loss < self.least - gain;
        self.least = if is_lower { loss } else { self.least };
        is_lower
    }
}

impl Trainer<'_> {
    pub(super) fn fold<'v>(&self, seen: Rows, unseen: Rows, shown: Option<&'v Rows>) -> Fold<'v> {
        let (seen, collective) = (self.binned(seen), self.machine.collective);
        Fold {
            unseen_table: self.bin_unseen(&unseen, &seen),
            weight: unseen.total(collective) as f64
                * unseen.weights().map_or(1.0, |weights| exact::mean(weights, collective)),
            shown: shown.map(|rows| (rows, self.bin_unseen(rows, &seen))),
            seen,
            unseen,
            fingerprint: OnceCell::new(),
        }
    }

    /// Measures after each `stride` of trees. Where the folds are backtests, it `follows_each`: after a sudden change one
    /// of them may prefer trees that have learnt nothing, and too few trees cost far more than too many.
    pub(super) fn race(
        &mut self,
        folds: &[Fold],
        given: TreeSettings,
        stride: usize,
        follows_each: bool,
    ) -> Result<Outcome, Halt> {
        let (objective, simd, collective) =
            (self.objective.clone(), self.machine.simd, self.machine.collective);
        let loss_over = |rows| objective.over(rows, given.learning_rate, collective);
        let settings = Vec::from_iter((0..folds.len()).map(|fold| self.fit_settings(member(given, fold))));
        let losses = folds.iter().map(|fold| Ok([loss_over(&fold.seen.rows)?, loss_over(&fold.unseen)?]));
        let losses: Vec<_> = losses.collect::<Result<_, Error>>()?;
        let key = |at: usize| {
            let Fold { seen, fingerprint, .. } = &folds[at];
            let data = *fingerprint.get_or_init(|| seen.table.fingerprint(&seen.rows, collective));
            checkpoint::key(&settings[at], &seen.schema, &objective, None, data)
        };
        let mut runners = Vec::new();
        for (at, (fold, [seen, unseen])) in folds.iter().zip(&losses).enumerate() {
            let mut fit = self.start(&fold.seen, &**seen, &settings[at])?;
            self.supervisor.resume(&mut fit, &|| key(at), objective.is_opaque())?;
            let mut validation = Validation::new(&**unseen, &fold.unseen_table, &fit.model, simd);
            let loss = validation.follow(&fit.model, collective)?;
            runners.push(Runner { fit, validation, loss, record: Record::new(loss) });
        }
        let shown = folds[0]
            .shown
            .as_ref()
            .map(|(rows, table)| loss_over(rows).map(|loss| (loss, table)))
            .transpose()?;
        let mut shown =
            shown.as_ref().map(|(loss, table)| Validation::new(&**loss, table, &runners[0].fit.model, simd));

        let loss_of =
            |runners: &[Runner]| pooled(folds, &Vec::from_iter(runners.iter().map(|runner| runner.loss)));
        let sums_of =
            |runners: &[Runner]| Vec::from_iter(runners.iter().map(|runner| runner.validation.sums.clone()));
        let mut outcome = Outcome {
            settings: given,
            models: Vec::new(),
            best: 0,
            loss: loss_of(&runners),
            sums: sums_of(&runners),
            curve: Vec::new(),
        };
        let (mut record, patience) = (Record::new(outcome.loss), given.early_stopping_rounds);
        while let rounds @ 1.. = stride.min(runners[0].fit.rounds_left())
            && (patience == 0
                || outcome.curve.len() - outcome.best < patience.max(outcome.best / EXTRA_ONE_IN))
        {
            self.supervisor.consult(|| {
                runners.iter().enumerate().map(|(at, runner)| (key(at), runner.fit.grown())).collect()
            })?;
            let are_new = !runners[0].fit.is_resuming();
            // Calls between ranks, and those to a device, must stay in one order.
            if collective.size() == 1 && self.machine.gpu.is_none() {
                let done: Vec<_> = runners
                    .par_iter_mut()
                    .with_max_len(1)
                    .map(|runner| runner.advance(rounds, &Solo))
                    .collect();
                done.into_iter().collect::<Result<(), _>>()?;
            } else {
                runners.iter_mut().try_for_each(|runner| runner.advance(rounds, collective))?;
            }
            let loss = loss_of(&runners);
            outcome.curve.extend(std::iter::repeat_n(loss, rounds));
            let any_improves = runners
                .iter_mut()
                .map(|runner| runner.record.is_broken_by(runner.loss))
                .fold(false, |any, own| any | own);
            if record.is_broken_by(loss) || follows_each && any_improves || patience == 0 {
                (outcome.best, outcome.loss, outcome.sums) = (outcome.curve.len(), loss, sums_of(&runners));
            }
            self.show(loss, shown.as_mut(), &runners[0].fit.model)?;
            self.supervisor.report_choosing(rounds, are_new);
        }
        runners.iter().enumerate().for_each(|(at, runner)| self.supervisor.keep(key(at), &runner.fit));
        outcome.models = runners.into_iter().map(|runner| runner.fit.model).collect();
        Ok(outcome)
    }

    /// Progress shows the best fit so far, so that a pruner sees no rise when the next recipe starts. It is judged on the
    /// validation rows if they are `shown`, and else by its `loss` on the folds.
    fn show(&mut self, loss: f64, mut shown: Option<&mut Validation>, model: &Model) -> Result<(), Error> {
        let collective = self.machine.collective;
        let loss = shown.as_mut().map_or(Ok(loss), |shown| shown.follow(model, collective))?;
        if self.supervisor.best.and_then(|best| best.loss).is_none_or(|least| loss < least) {
            let validation = shown.and_then(|shown| shown.score(model, collective));
            self.supervisor.best = Some(Summary { trees: 0, loss: Some(loss), validation });
        }
        Ok(())
    }
}
