//! A fit that chooses its own trees, by rows that it keeps from them.
//!
//! 1. A short pilot with bold steps tells of each [recipe](recipes) how far its trees must go, and so gives its rate.
//! 2. Each recipe that is worth it grows on all [folds](race) side by side, until they stop improving.
//! 3. The recipes get the weights under which their [blend] does best on the folds.
//! 4. The model is the average of as many of those fits as a forecast can afford, with leaves from all rows.

mod blend;
mod race;
mod recipes;

use super::splits::Trials;
use super::trainer::{Binned, Halt, Task, Trainer};
use crate::fit::TreeGoal;
use crate::model::{Choice, Tree};
use crate::random::{Purpose, Stream};
use crate::{Error, Model, Rows, Summary, TreeSettings, TreeShape};
use race::{Fold, Outcome};
use recipes::Scale;

/// With fewer rows, folds could tell nothing.
pub const FEWEST_ROWS: u64 = 10;
/// An average overfits later than its members do, so they keep one tree in this many beyond their best.
const EXTRA_ONE_IN: usize = 5;
/// The trees that are refitted between two looks for a signal.
const REFIT_ROUNDS: usize = 20;

impl Trainer<'_> {
    pub(super) fn choose(mut self, rows: Rows, validation: Option<&Rows>) -> Result<(Model, Summary), Halt> {
        let scale = Scale::of(self.rows);
        let (seen, mut trials) = self.divide(&rows, scale.folds)?;
        let fold = |(part, seen)| self.fold(seen, trials.rows_of(part), validation.filter(|_| part == 0));
        let mut folds = Vec::from_iter(seen.into_iter().enumerate().map(fold));
        let outcomes = self.try_recipes(&mut folds, &scale, rows.times.is_some())?;
        // The variances of leaves build up along one sequence of trees.
        let is_single = !self.calibrates && !self.has_chances;
        let (chosen, fold_losses) =
            blend::weigh(outcomes, &folds, &self.objective, is_single, self.machine.collective)?;
        let pooled_loss = race::pooled(&folds, &fold_losses);
        drop(folds);

        let (lead, _) = &chosen[0];
        self.settings = TreeSettings { n_estimators: lead.best.max(1), ..lead.settings };
        let (mut model, choices) = self.finish(rows.clone(), &chosen, is_single, &scale)?;
        [model.history.loss, model.history.metric] = self.objective.names().map(str::to_owned);
        (model.history.validation, model.history.choices) = (lead.curve.clone(), choices);
        let mut by_fold = vec![Vec::new(); fold_losses.len()];
        for (outcome, weight) in chosen {
            by_fold.iter_mut().zip(outcome.into_best()).for_each(|(own, model)| own.push((model, weight)));
        }
        trials.models = by_fold.into_iter().map(Model::average).collect();

        if self.calibrates {
            self.calibrate(&mut model, &rows, Some(&trials))?;
        }
        if rows.times.is_some() && validation.is_none() {
            let calibrated_on = self.calibrates.then_some(&rows);
            return Ok(self.judge_by_backtests(
                model,
                &trials,
                calibrated_on,
                fold_losses.last().copied(),
            )?);
        }
        let loss = validation.map_or(Ok(pooled_loss), |rows| self.loss_on(&model, rows))?;
        Ok(self.judge_by_validation(model, Some(loss), validation))
    }

    /// The outcome of each recipe whose pilot was among the best, on as many of the `folds` as are worth their cost.
    fn try_recipes(
        &mut self,
        folds: &mut Vec<Fold>,
        scale: &Scale,
        is_timed: bool,
    ) -> Result<Vec<Outcome>, Halt> {
        let given = &self.plan.settings;
        // The last backtest has seen the most.
        let first = if is_timed { folds.len() - 1 } else { 0 };
        let mut pilots = Vec::new();
        for recipe in scale.recipes(given, &self.objective) {
            let outcome = self.race(&folds[first..=first], recipe.pilot(scale), scale.stride, is_timed)?;
            pilots.push((recipe, outcome.best as f64 * outcome.settings.learning_rate, outcome.loss));
        }
        let plans = scale.after_pilots(pilots, given);
        if !is_timed && !self.has_few_groups() {
            folds.truncate(scale.folds_for(plans.iter().map(|(_, expected)| expected).sum()));
        }
        let mut outcomes = Vec::new();
        for (at, &(settings, _)) in plans.iter().enumerate() {
            self.supervisor.trees_left = Some(plans[at..].iter().map(|(_, expected)| expected).sum());
            outcomes.push(self.race(folds, settings, scale.stride, is_timed)?);
        }
        Ok(outcomes)
    }

    /// The average of the `chosen` recipes on all `rows`.
    fn finish(
        &mut self,
        rows: Rows,
        chosen: &[(Outcome, f64)],
        is_single: bool,
        scale: &Scale,
    ) -> Result<(Model, Vec<Choice>), Halt> {
        let is_timed = rows.times.is_some();
        let all = self.binned(rows);
        let (mut members, mut choices) = (Vec::new(), Vec::new());
        let length = |outcome: &Outcome| outcome.best + outcome.best / EXTRA_ONE_IN;
        // Backtests are always three, where a large table allows one member.
        let most = match chosen[0].0.models.len() {
            _ if is_single => 1,
            folds if is_timed => folds.min(scale.folds),
            folds => folds,
        };
        let sums = chosen[0].0.models[0].sums_per_row();
        let costs = chosen.iter().map(|(outcome, weight)| {
            (*weight, recipes::forecast_cost(&outcome.settings, length(outcome), sums))
        });
        let counts = blend::count_members(&Vec::from_iter(costs), most);
        self.supervisor.trees_left =
            Some(chosen.iter().zip(&counts).map(|((outcome, _), count)| count * length(outcome)).sum());
        for (&(ref outcome, weight), count) in chosen.iter().zip(counts) {
            let mut own = Vec::new();
            // A backtest has not seen the latest rows, from which trees must also take their splits.
            // A fold may lack all copies of a row, such as those of a rare code, and so the split that they need.
            if is_timed || is_single || (self.groups < self.rows && scale.folds > 1) {
                let goal = TreeGoal {
                    trees: length(outcome),
                    gain: if is_timed { outcome.last_gain() } else { f64::MAX },
                };
                for copy in 0..count {
                    own.push(
                        self.grow_on(
                            &all,
                            None,
                            member(outcome.settings, copy),
                            Task::Member { goal: Some(goal) },
                        )?
                        .0,
                    );
                }
            } else {
                for part in 0..count {
                    own.push(self.refit(&all, outcome.trees(part, length(outcome)), outcome.settings)?);
                }
            }
            choices.push(Choice::of(&outcome.settings, &own, weight, outcome.loss));
            let share = weight / own.len() as f64;
            members.extend(own.into_iter().map(|model| (model, share)));
        }
        Ok((Model::average(members), choices))
    }

    /// A model with the splits `of_fold`, and leaves from `all` rows. It is nearly as good as one grown on them.
    fn refit(&mut self, all: &Binned, of_fold: &[Tree], settings: TreeSettings) -> Result<Model, Error> {
        let collective = self.machine.collective;
        let settings = self.fit_settings(TreeSettings {
            bagging_fraction: 1.0,
            shape: TreeShape::BestFirst,
            ..settings
        });
        let objective = self.objective.clone();
        let loss = objective.over(&all.rows, settings.learning_rate, collective)?;
        let mut fit = self.start(all, &*loss, &settings)?;
        for trees in of_fold.chunks(REFIT_ROUNDS * fit.model.sums_per_row()) {
            self.supervisor.consult(Vec::new)?;
            fit.refit(trees, collective)?;
        }
        Ok(fit.model)
    }

    /// The rows that each fold sees, and those that they are judged on. Of five folds, it uses `count`.
    fn divide(&self, rows: &Rows, count: usize) -> Result<(Vec<Rows>, Trials), Error> {
        if rows.times.is_some() {
            self.backtests_of(rows).ok_or(Error::NoLaterGroup)
        } else {
            Ok(self.folds_of(rows, count as u64))
        }
    }
}

/// The `settings` of one of several fits, which has random choices of its own.
fn member(settings: TreeSettings, number: usize) -> TreeSettings {
    TreeSettings { seed: Stream::new(settings.seed, Purpose::Members).bits(number as u64), ..settings }
}
