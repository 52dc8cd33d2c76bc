//! What all fits of one training share, and the course of one plain fit.

use std::cell::LazyCell;

use super::checkpoint::{self, Checkpoint};
use super::choosing::FEWEST_ROWS;
use super::related::Related;
use super::supervisor::Supervisor;
use super::{Observer, Plan};
use crate::bins::{Binning, Edges, agree_on_edges};
use crate::fit::{Fit, TreeGoal};
use crate::model::{Bounds, Variance};
use crate::{
    BinnedTable, Dataset, Error, FitSettings, Link, LossOnRows, Machine, Model, Objective, Rows, Schema,
    TreeSettings, derived, heap,
};

/// A fit that chooses its trees gives mean targets to a feature with more categories than this.
const FEW_CATEGORIES: usize = 16;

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
    /// It is one of those that the model averages.
    Member { goal: Option<TreeGoal> },
    /// It tries the model out on fewer rows, and is not cut back to its best tree.
    Trial,
}

/// Some rows as trees take them.
pub struct Binned {
    /// It has learnt what it derives, from the rows that the trees see.
    pub schema: Schema,
    pub rows: Rows,
    pub table: BinnedTable,
}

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
    /// Whether the variance is learnt from residuals.
    pub calibrates: bool,
    /// Whether the model forecasts probabilities, which need no variance.
    pub has_chances: bool,
    pub chooses: bool,
    /// Those of the trees that stand in for the model's, on fewer rows.
    pub settings: TreeSettings,
    pub supervisor: Supervisor<'a>,
    pub objective: Objective,
    edges: Vec<Edges>,
    /// What `reg_lambda` counts in.
    unit_hessian: f64,
    monotone: Vec<i8>,
    bounds: Bounds,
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
        let (collective, settings) = (machine.collective, plan.settings.plain());
        let Dataset { schema, columns, rows, .. } = training;
        let binning = checkpoint.binning;
        // A released checkpoint is of a plain run on the features alone, where booleans were amounts.
        let is_released = binning == Binning::Quantiles;
        let mut schema = schema.clone();
        if is_released && schema.has_boolean_target {
            schema.classes.clear();
        }
        let mut objective = plan.loss.for_classes(schema.classes.len());
        let has_chances = objective.link() == Link::Logit && (rows.classes > 2 || rows.is_binary(collective));
        let (total, calibrates) = (rows.total(collective), plan.calibrates() && !has_chances);
        let (mut groups, mut chooses) = (total, plan.chooses() && !is_released);
        if (calibrates || chooses || rows.classes > 0 || columns.related.is_some())
            && let Some(related) = Related::of(rows, columns.related.as_deref(), collective)
        {
            rows.related = Some(related.numbers);
            groups = related.groups;
        }
        // A few rows that are there many times are likelier all the cases that there are than a sample.
        chooses &= if columns.related.is_some() {
            total >= FEWEST_ROWS && groups > 1
        } else {
            groups >= FEWEST_ROWS
        };
        let mut unit_hessian = 1.0;
        // The other losses give their hessians in units of a typical row's.
        if let Objective::Pointwise(loss) = &mut objective {
            *loss = loss.settled(rows, collective);
            unit_hessian = loss.unit_hessian(rows, collective);
        } else if let Objective::HierarchicalCounts(_) = objective {
            unit_hessian = crate::Pointwise::Poisson.unit_hessian(rows, collective);
        }
        if plan.init_model.is_none() && !is_released {
            let few_categories = if chooses { FEW_CATEGORIES } else { usize::MAX };
            schema.derived = derived::choose(&schema, rows, few_categories, &monotone, collective);
        }
        let mut trainer = Self {
            plan,
            machine,
            schema,
            rows: total,
            groups,
            has_named_groups: columns.related.is_some(),
            calibrates,
            has_chances,
            chooses,
            settings,
            supervisor: Supervisor::new(checkpoint, observer, collective),
            bounds: objective.bounds(rows, collective),
            objective,
            edges: Vec::new(),
            unit_hessian,
            monotone,
        };
        let (schema, rows) = trainer.with_derived(rows.clone());
        let weights = if is_released { rows.given_weights.as_deref() } else { rows.weights() };
        trainer.edges = agree_on_edges(&rows, weights, &schema, &settings, binning, collective);
        trainer
    }

    fn with_derived(&self, mut rows: Rows) -> (Schema, Rows) {
        let mut schema = self.schema.clone();
        if self.plan.init_model.is_none() {
            derived::learn(&mut schema, &mut rows, self.settings.seed, self.machine.collective);
            return (schema, rows);
        }
        // What the initial model has learnt may hold these rows' own targets, so new trees must not see it.
        for derived in &schema.derived {
            if derived.is_learnt() {
                rows.add_values(&vec![f64::NAN; rows.count()])
            } else {
                rows.add_derived(derived)
            }
        }
        (schema, rows)
    }

    /// Rows to grow trees on.
    pub fn binned(&self, rows: Rows) -> Binned {
        let (schema, mut rows) = self.with_derived(rows);
        heap::trim_after(rows.count());
        let table = BinnedTable::new(&rows, self.edges.clone(), self.machine.collective);
        if self.plan.init_model.is_none() {
            rows.forget_features();
        }
        heap::trim_after(rows.count());
        Binned { schema, rows, table }
    }

    /// The bins of rows that judge the trees which are grown on `seen`.
    pub fn bin_unseen(&self, rows: &Rows, seen: &Binned) -> BinnedTable {
        BinnedTable::new(&rows.derived_by(&seen.schema), self.edges.clone(), self.machine.collective)
    }

    pub fn fit_settings(&self, given: TreeSettings) -> FitSettings {
        FitSettings { given, penalty: given.reg_lambda * self.unit_hessian, monotone: self.monotone.clone() }
    }

    /// A fit without trees, of the `loss` over `seen`.
    pub fn start<'f>(
        &self,
        seen: &'f Binned,
        loss: &'f dyn LossOnRows,
        settings: &'f FitSettings,
    ) -> Result<Fit<'f>, Error>
    where
        'a: 'f,
    {
        let mut fit = Fit::new(&seen.schema, &seen.table, loss, settings, self.machine)?;
        heap::trim_after(seen.rows.count());
        let model = &mut fit.model;
        model.bounds = self.bounds;
        model.distribution = self.plan.distribution.unwrap_or(model.distribution);
        model.tree_correlation = self.plan.tree_correlation.unwrap_or(model.tree_correlation);
        model.variance = if self.has_chances { Variance::Binary } else { Variance::Leaves };
        Ok(fit)
    }

    /// Trees on `rows`, and for the model's own their loss on the `validation` rows.
    pub fn grow(
        &mut self,
        rows: Rows,
        validation: Option<&Rows>,
        given: TreeSettings,
        task: Task,
    ) -> Result<(Model, Option<f64>), Halt> {
        let seen = self.binned(rows);
        self.grow_on(&seen, validation, given, task)
    }

    /// The same, on rows that are binned already.
    pub fn grow_on(
        &mut self,
        seen: &Binned,
        validation: Option<&Rows>,
        given: TreeSettings,
        task: Task,
    ) -> Result<(Model, Option<f64>), Halt> {
        let collective = self.machine.collective;
        let initial = self.plan.init_model.as_ref().filter(|_| matches!(task, Task::Model { .. }));
        let (settings, objective) = (self.fit_settings(given), self.objective.clone());
        let loss_over = |rows| objective.over(rows, given.learning_rate, collective);
        let loss = loss_over(&seen.rows)?;
        let validation = validation
            .map(|rows| loss_over(rows).map(|loss| (loss, self.bin_unseen(rows, seen))))
            .transpose()?;
        let mut fit = self.start(seen, &*loss, &settings)?;
        initial.map_or(Ok(()), |initial| fit.continue_from(initial, collective))?;
        validation.iter().try_for_each(|(loss, table)| fit.validate_on(&**loss, table, collective))?;
        if let Task::Model { goal, .. } | Task::Member { goal } = task {
            fit.goal = goal;
        }

        // Hashing the rows takes time, and all ranks first need the key at the same point.
        let key = LazyCell::new(|| {
            checkpoint::key(
                &settings,
                &seen.schema,
                &objective,
                initial,
                seen.table.fingerprint(&seen.rows, collective),
            )
        });
        self.supervisor.resume(&mut fit, &|| *key, objective.is_opaque())?;
        while !fit.is_finished() {
            self.supervisor.consult(|| vec![(*key, fit.grown())])?;
            let is_new = !fit.is_resuming();
            fit.step(collective)?;
            match task {
                Task::Model { .. } => self.supervisor.report_model(&mut fit, is_new),
                Task::Member { .. } => self.supervisor.report_choosing(1, is_new),
                Task::Trial => {}
            }
        }
        if !matches!(task, Task::Model { is_last: true, .. }) {
            self.supervisor.keep(*key, &fit);
        }
        if let Task::Trial = task {
            return Ok((fit.model, None));
        }
        let (model, loss) = fit.into_best();
        if let Task::Model { .. } = task {
            self.supervisor.trees = model.trees();
        }
        Ok((model, loss))
    }
}
