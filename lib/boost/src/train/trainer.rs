//! Drives the fits of one training, and keeps one checkpoint for all of them.

use std::cell::LazyCell;

use muster_collective::Reduction;

use super::checkpoint::{self, Checkpoint};
use super::related::Related;
use super::{Action, Observer, Plan};
use crate::bins::{Binning, Edges, agree_on_edges};
use crate::fit::{Fit, TreeGoal};
use crate::model::{Bounds, Variance};
use crate::{
    BinnedTable, Dataset, Error, FitSettings, Link, Machine, Model, Objective, Rows, Schema, Settings,
};

/// Why training did not reach its end.
pub enum Halt {
    /// The checkpoint is of no use, and has already shaped the training.
    Stale,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What a sequence of trees is for.
#[derive(Clone, Copy)]
pub enum Task {
    /// It is the model's own. If it `is_last`, no fit that takes long follows.
    Model { goal: Option<TreeGoal>, is_last: bool },
    /// It tries the model out on fewer rows, and is not cut back to its best tree.
    Trial,
}

/// What all fits of one training share.
pub struct Trainer<'a> {
    pub plan: &'a Plan,
    pub machine: Machine<'a>,
    pub schema: Schema,
    /// On all ranks.
    pub rows: u64,
    /// About how many groups of related rows those are.
    pub groups: u64,
    /// Whether the user named those groups.
    pub has_named_groups: bool,
    pub calibrates: bool,
    pub checkpoint: Checkpoint,
    objective: Objective,
    edges: Vec<Edges>,
    settings: FitSettings,
    bounds: Bounds,
    is_binary: bool,
    observer: &'a mut dyn Observer,
    /// How many of the model's own trees there are so far.
    model_trees: usize,
}

impl<'a> Trainer<'a> {
    /// Surveys the `training` rows, and marks those that are related.
    pub fn new(
        plan: &'a Plan,
        training: &mut Dataset,
        monotone: Vec<i8>,
        checkpoint: Checkpoint,
        machine: Machine<'a>,
        observer: &'a mut dyn Observer,
    ) -> Self {
        let collective = machine.collective;
        let Dataset { schema, columns, rows, .. } = training;
        let is_binary = plan.loss.link() == Link::Logit && rows.is_binary(collective);
        let calibrates = plan.calibrates() && !is_binary;
        let total = rows.total(collective);
        let mut groups = total;
        if (calibrates || columns.related.is_some())
            && let Some(related) = Related::of(rows, columns.related.as_deref(), collective)
        {
            rows.related = Some(related.numbers);
            groups = related.groups;
        }
        let mut objective = plan.loss.clone();
        let mut penalty = plan.settings.reg_lambda;
        // The other losses give their hessians in units of a typical row's.
        if let Objective::Pointwise(loss) = &mut objective {
            *loss = loss.settled(rows, collective);
            penalty *= loss.unit_hessian(rows, collective);
        }
        let binning = checkpoint.binning;
        let weights =
            if binning == Binning::WithCodes { rows.weights() } else { rows.given_weights.as_deref() };
        Self {
            plan,
            machine,
            schema: schema.clone(),
            rows: total,
            groups,
            has_named_groups: columns.related.is_some(),
            calibrates,
            checkpoint,
            edges: agree_on_edges(rows, weights, schema, &plan.settings, binning, collective),
            settings: FitSettings { given: plan.settings, penalty, monotone },
            bounds: objective.bounds(rows, collective),
            objective,
            is_binary,
            observer,
            model_trees: 0,
        }
    }

    /// Trees on `rows`, and for the model's own their loss on the `validation` rows.
    pub fn grow(
        &mut self,
        mut rows: Rows,
        validation: Option<&Rows>,
        given: Settings,
        task: Task,
    ) -> Result<(Model, Option<f64>), Halt> {
        let collective = self.machine.collective;
        let initial = self.plan.init_model.as_ref().filter(|_| matches!(task, Task::Model { .. }));
        let settings = FitSettings { given, ..self.settings.clone() };
        let table = BinnedTable::new(&rows, self.edges.clone(), collective);
        if initial.is_none() {
            rows.forget_features();
        }
        let objective = self.objective.clone();
        let loss_over = |rows| objective.over(rows, given.learning_rate, collective);
        let loss = loss_over(&rows)?;
        let validation_loss = validation.map(loss_over).transpose()?;
        let mut fit = Fit::new(&self.schema, &table, &*loss, &settings, self.machine)?;
        let model = &mut fit.model;
        model.bounds = self.bounds;
        model.distribution = self.plan.distribution.unwrap_or(model.distribution);
        model.tree_correlation = self.plan.tree_correlation.unwrap_or(model.tree_correlation);
        model.variance = if self.is_binary { Variance::Binary } else { Variance::Leaves };
        initial.map_or(Ok(()), |initial| fit.continue_from(initial))?;
        validation_loss.iter().try_for_each(|loss| fit.validate_on(&**loss))?;
        if let Task::Model { goal, .. } = task {
            fit.goal = goal;
        }

        // Hashing the rows takes time, and all ranks first need the key at the same point.
        let data = LazyCell::new(|| table.fingerprint(&rows, collective));
        let key = |fit: &Fit| checkpoint::key(&settings, &fit.model.schema, &objective, initial, *data);
        self.resume(&mut fit, &key)?;
        self.drive(&mut fit, &key, task)?;
        if !matches!(task, Task::Model { is_last: true, .. }) {
            self.checkpoint.fits.push((key(&fit), fit.grown().to_vec()));
        }
        if let Task::Trial = task {
            return Ok((fit.model, None));
        }
        let (model, loss) = fit.into_best();
        self.model_trees = model.trees();
        Ok((model, loss))
    }

    fn resume(&mut self, fit: &mut Fit, key: &dyn Fn(&Fit) -> u64) -> Result<(), Halt> {
        let features = self.schema.features.len();
        let trees = self
            .checkpoint
            .take(|| key(fit))
            .filter(|trees| trees.iter().all(|tree| tree.is_sound(features)));
        let is_found = trees.is_some();
        if !fit.resume(trees.unwrap_or_default(), self.objective.is_opaque())? {
            return Err(Halt::Stale);
        }
        if !std::mem::take(&mut self.checkpoint.is_unreported) {
            return Ok(());
        }
        match self.checkpoint.binning {
            _ if is_found => {}
            Binning::WithCodes => self.checkpoint.fits.clear(),
            Binning::Quantiles => return Err(Halt::Stale),
        }
        Ok(self.observer.found_checkpoint(is_found.then(|| fit.model.trees())).map_err(Error::Checkpoint)?)
    }

    fn drive(&mut self, fit: &mut Fit, key: &dyn Fn(&Fit) -> u64, task: Task) -> Result<(), Error> {
        let is_model = matches!(task, Task::Model { .. });
        while !fit.is_finished() {
            let action = self.machine.collective.reduce(Reduction::Max, self.observer.next_action() as i64);
            if action != Action::GoOn as i64 {
                let bytes = self.checkpoint.to_bytes(key(fit), fit.grown());
                self.observer.save_checkpoint(&bytes).map_err(Error::Checkpoint)?;
            }
            if action == Action::Stop as i64 {
                return Err(Error::Stopped {
                    trees: if is_model { fit.model.trees() } else { self.model_trees },
                });
            }
            fit.step()?;
            if is_model {
                self.observer.grew(fit.model.trees(), &|| fit.summary());
            }
        }
        Ok(())
    }
}
