//! One sequence of trees in training, with validation and early stopping.

use std::collections::VecDeque;

use muster_collective::Collective;

use crate::booster::Booster;
use crate::model::{Split, Test, Tree};
use crate::validation::Validation;
use crate::{
    BinnedTable, Error, FitSettings, Link, LossOnRows, Machine, Model, Schema, Simd, Summary, exact,
};

/// A fit, which its caller drives a round at a time: one tree, or one for each of many classes. All ranks make the
/// same calls, and hold the same model.
pub struct Fit<'a> {
    pub settings: &'a FitSettings,
    simd: Simd,
    /// It may lag behind the model, until a tree is to be grown.
    booster: Booster<'a>,
    pub model: Model,
    /// The trees of an earlier run that the next rounds will take.
    stored: VecDeque<Tree>,
    stopping: Option<Stopping<'a>>,
    pub goal: Option<TreeGoal>,
}

/// Where other fits found that trees stop helping. A fit that has seen more than they did, such as a recent change,
/// may have more to learn, so it goes on while its trees gain more than their last did.
#[derive(Clone, Copy)]
pub struct TreeGoal {
    pub trees: usize,
    pub gain: f64,
}

struct Stopping<'a> {
    validation: Validation<'a>,
    /// The measure of the model as it is, and the least that it has had.
    current: f64,
    least: f64,
    best_trees: usize,
}

impl<'a> Fit<'a> {
    /// A fit with no trees yet, on the binned `table` of the rows of `loss`.
    pub fn new(
        schema: &Schema,
        table: &'a BinnedTable,
        loss: &'a dyn LossOnRows,
        settings: &'a FitSettings,
        machine: Machine<'a>,
    ) -> Result<Self, Error> {
        let collective = machine.collective;
        let start = loss.start(collective)?;
        let farthest = exact::range(&loss.rows().targets, collective).map(|end| exact::size_key(end - start));
        let spread = exact::scale_for(farthest[0].max(farthest[1]), 0).recip();
        let mut model = Model {
            start,
            class_starts: loss.class_starts(collective),
            unit: if loss.link() == Link::Identity { spread } else { 1.0 },
            link: loss.link(),
            ..Model::without_trees(schema.clone())
        };
        let booster = Booster::new(table, loss, model.starts(), settings, machine);
        model.tree_correlation = libm::log10(booster.counted_rows as f64) / 100.0;
        Ok(Self {
            settings,
            simd: machine.simd,
            booster,
            model,
            stored: VecDeque::new(),
            stopping: None,
            goal: None,
        })
    }

    /// Takes over the trees of `initial`, before anything else is done.
    pub fn continue_from(&mut self, initial: &Model, collective: &dyn Collective) -> Result<(), Error> {
        let rows = self.booster.loss.rows();
        self.model.start = initial.start;
        self.model.class_starts = initial.class_starts.clone();
        self.model.unit = initial.unit;
        self.model.trees = initial.trees.clone();
        self.model.history.trees_before = initial.trees();
        let has_edge = |Split { rule, .. }: &Split| {
            let edges = &self.booster.table.edges[rule.feature];
            !matches!(rule.test, Test::Below(at) if at != edges.threshold_after(edges.last_bin_below(at)))
        };
        if initial.schema.derives_from_targets()
            || !initial.trees.iter().flat_map(|tree| &tree.splits).all(has_edge)
        {
            self.booster.start_from(&initial.sums(&rows.without_added(), self.simd), initial.trees.len());
            return Ok(());
        }
        // On the bins that they were grown on, replaying them makes two fits end as one longer fit would.
        let starts = initial.starts().iter().flat_map(|&start| std::iter::repeat_n(start, rows.count()));
        self.booster.start_from(&Vec::from_iter(starts), 0);
        if initial.trees.iter().any(|tree| tree.growth.is_none()) {
            self.model
                .trees
                .iter_mut()
                .try_for_each(|tree| self.booster.examine(tree, false, collective).map(drop))?;
        }
        Ok(())
    }

    /// Follows the `loss` over other rows, whose binned `table` has the same edges.
    pub fn validate_on(
        &mut self,
        loss: &'a dyn LossOnRows,
        table: &'a BinnedTable,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let (validation, best_trees) =
            (Validation::new(loss, table, &self.model, self.simd), self.model.trees());
        self.stopping =
            Some(Stopping { validation, current: f64::INFINITY, least: f64::INFINITY, best_trees });
        // New trees must do better than those that are continued.
        if best_trees > 0 {
            self.follow(collective)?;
            self.model.history.validation.clear();
        }
        Ok(())
    }

    /// The trees that this fit has grown, or has yet to take from an earlier run.
    pub fn grown(&self) -> Vec<&Tree> {
        let before = self.model.history.trees_before * self.model.sums_per_row();
        self.model.trees[before..].iter().chain(&self.stored).collect()
    }

    /// The most rounds that it may still take.
    pub fn rounds_left(&self) -> usize {
        self.settings.n_estimators.saturating_sub(self.model.trees() - self.model.history.trees_before)
    }

    /// Whether it has all its trees, or has stopped improving.
    pub fn is_finished(&self) -> bool {
        let trees = self.model.trees();
        self.rounds_left() == 0
            || self.goal.is_some_and(|goal| trees >= goal.trees && self.model.last_gain() <= goal.gain)
            || self.best_trees().is_some_and(|best| trees - best >= self.settings.early_stopping_rounds)
    }

    /// Takes the next round.
    pub fn step(&mut self, collective: &dyn Collective) -> Result<(), Error> {
        for _ in 0..self.model.sums_per_row() {
            let tree = match self.stored.pop_front() {
                Some(tree) => tree,
                None => {
                    self.booster.replay(&self.model.trees[self.booster.trees..], collective)?;
                    self.booster.grow(collective)?
                }
            };
            self.model.trees.push(tree);
        }
        self.follow(collective)
    }

    /// Takes the splits of `trees` from a fit on other rows, with the leaves that its own rows give them.
    pub fn refit(&mut self, trees: &[Tree], collective: &dyn Collective) -> Result<(), Error> {
        for tree in trees {
            self.model.trees.push(self.booster.refit(tree, collective)?);
        }
        Ok(())
    }

    /// Lets the next rounds take the `trees` of a run that was stopped, so that it ends in the same bytes as one that was
    /// not. If it `doubts` that the loss is still the same, it checks each against it. After `false`, it is of no use.
    pub fn resume(
        &mut self,
        mut trees: Vec<Tree>,
        doubts: bool,
        collective: &dyn Collective,
    ) -> Result<bool, Error> {
        trees.truncate(self.rounds_left().saturating_mul(self.model.sums_per_row()));
        if doubts || trees.iter().any(|tree| tree.growth.is_none()) {
            self.booster.replay(&self.model.trees[self.booster.trees..], collective)?;
            for tree in &mut trees {
                if !self.booster.examine(tree, doubts, collective)? {
                    return Ok(false);
                }
            }
        }
        self.stored = trees.into();
        Ok(true)
    }

    /// Whether the next round comes from an earlier run.
    pub fn is_resuming(&self) -> bool {
        !self.stored.is_empty()
    }

    /// The state of the model so far.
    pub fn summary(&mut self, collective: &dyn Collective) -> Summary {
        Summary {
            trees: self.model.trees(),
            loss: self.stopping.as_ref().map(|stopping| stopping.current),
            validation: self
                .stopping
                .as_mut()
                .and_then(|stopping| stopping.validation.score(&self.model, collective)),
        }
    }

    /// The model, cut back to its best tree if early stopping is on, and its loss on the validation rows.
    pub fn into_best(mut self) -> (Model, Option<f64>) {
        let Some(trees) = self.best_trees() else {
            return (self.model, self.stopping.map(|stopping| stopping.current));
        };
        self.model.keep_trees(trees);
        (self.model, self.stopping.map(|stopping| stopping.least))
    }

    fn best_trees(&self) -> Option<usize> {
        Some(self.stopping.as_ref()?.best_trees).filter(|_| self.settings.early_stopping_rounds > 0)
    }

    fn follow(&mut self, collective: &dyn Collective) -> Result<(), Error> {
        let Self { model, stopping: Some(stopping), .. } = self else { return Ok(()) };
        stopping.current = stopping.validation.follow(model, collective)?;
        model.history.validation.push(stopping.current);
        if stopping.current < stopping.least {
            stopping.least = stopping.current;
            stopping.best_trees = model.trees();
        }
        Ok(())
    }
}
