//! One sequence of trees in training, with validation and early stopping.

use serde::Serialize;

use crate::booster::Booster;
use crate::model::{Split, Test, Tracker, Tree};
use crate::{BinnedTable, Error, FitSettings, Link, LossOnRows, Machine, Model, Schema, Score, exact};

/// How far a fit has come.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Summary {
    /// The model's trees.
    pub trees: usize,
    /// The metric that early stopping follows, if there are validation rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<f64>,
    /// The score on the validation rows.
    #[serde(flatten)]
    pub validation: Option<Score>,
}

/// A fit, which its caller drives. All ranks make the same calls, and hold the same model.
pub struct Fit<'a> {
    settings: &'a FitSettings,
    machine: Machine<'a>,
    booster: Booster<'a>,
    pub model: Model,
    validation: Option<Validation<'a>>,
    pub goal: Option<TreeGoal>,
}

/// Where other fits found that trees stop helping. A fit that has seen more than they did, such as a recent change,
/// may have more to learn, so it goes on while its trees gain more than their last did.
#[derive(Clone, Copy)]
pub struct TreeGoal {
    pub trees: usize,
    pub gain: f64,
}

struct Validation<'a> {
    loss: &'a dyn LossOnRows,
    tracker: Tracker,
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
        let start = loss.start(machine.collective)?;
        let deviations = Vec::from_iter(loss.rows().targets.iter().map(|target| target - start));
        let spread = exact::scale_for(exact::largest(&deviations, machine.collective), 0).recip();
        let booster = Booster::new(table, loss, start, settings, machine);
        let model = Model {
            start,
            unit: if loss.link() == Link::Identity { spread } else { 1.0 },
            tree_correlation: libm::log10(booster.counted_rows as f64) / 100.0,
            link: loss.link(),
            ..Model::without_trees(schema.clone())
        };
        Ok(Self { settings, machine, booster, model, validation: None, goal: None })
    }

    /// Takes over the trees of `initial`, before anything else is done.
    pub fn continue_from(&mut self, initial: &Model) -> Result<(), Error> {
        let rows = self.booster.loss.rows();
        self.model.start = initial.start;
        self.model.unit = initial.unit;
        self.model.trees = initial.trees.clone();
        self.model.history.trees_before = initial.trees();
        let has_edge = |Split { rule, .. }: &Split| {
            let edges = &self.booster.table.edges[rule.feature];
            !matches!(rule.test, Test::Below(at) if at != edges.threshold_after(edges.last_bin_below(at)))
        };
        if !initial.trees.iter().flat_map(|tree| &tree.splits).all(has_edge) {
            self.booster.start_from(&initial.sums(rows, self.machine.simd), initial.trees());
            return Ok(());
        }
        // On the bins that they were grown on, replaying them makes two fits end as one longer fit would.
        self.booster.start_from(&vec![initial.start; rows.count()], 0);
        self.model.trees.iter_mut().try_for_each(|tree| self.booster.replay(tree, false).map(drop))
    }

    /// Follows the `loss` over other rows.
    pub fn validate_on(&mut self, loss: &'a dyn LossOnRows) -> Result<(), Error> {
        let tracker = Tracker::new(loss.rows(), &self.model);
        let best_trees = self.model.trees();
        self.validation =
            Some(Validation { loss, tracker, current: f64::INFINITY, least: f64::INFINITY, best_trees });
        // New trees must do better than those that are continued.
        if best_trees > 0 {
            self.follow()?;
            self.model.history.validation.clear();
        }
        Ok(())
    }

    /// The trees that this fit has grown.
    pub fn grown(&self) -> &[Tree] {
        &self.model.trees[self.model.history.trees_before..]
    }

    /// Whether it has all its trees, or has stopped improving.
    pub fn is_finished(&self) -> bool {
        let trees = &self.model.trees;
        let is_met = |goal: TreeGoal| {
            trees.len() >= goal.trees && trees.last().is_none_or(|tree| tree.gain() <= goal.gain)
        };
        self.grown().len() >= self.settings.n_estimators
            || self.goal.is_some_and(is_met)
            || self.best_trees().is_some_and(|best| trees.len() - best >= self.settings.early_stopping_rounds)
    }

    /// Grows the next tree.
    pub fn step(&mut self) -> Result<(), Error> {
        self.model.trees.push(self.booster.grow()?);
        self.follow()
    }

    /// Takes over the `trees` of a run that was stopped, and then ends in the same bytes as one that was not. If it
    /// `doubts` that the loss is still the same, it checks each tree against it. After `false`, the fit is of no use.
    pub fn resume(&mut self, trees: Vec<Tree>, doubts: bool) -> Result<bool, Error> {
        for mut tree in trees {
            if self.is_finished() {
                break;
            }
            if !self.booster.replay(&mut tree, doubts)? {
                return Ok(false);
            }
            self.model.trees.push(tree);
            self.follow()?;
        }
        Ok(true)
    }

    /// The state of the model so far.
    pub fn summary(&self) -> Summary {
        let score = |Validation { loss, tracker, .. }: &Validation| {
            Score::of(self.model.law(), &tracker.forecasts(&self.model), loss.rows(), self.machine.collective)
        };
        Summary {
            trees: self.model.trees(),
            loss: self.validation.as_ref().map(|validation| validation.current),
            validation: self.validation.as_ref().map(score),
        }
    }

    /// The model, cut back to its best tree if early stopping is on, and its loss on the validation rows.
    pub fn into_best(mut self) -> (Model, Option<f64>) {
        let Some(trees) = self.best_trees() else {
            return (self.model, self.validation.map(|validation| validation.current));
        };
        self.model.trees.truncate(trees);
        (self.model, self.validation.map(|validation| validation.least))
    }

    fn best_trees(&self) -> Option<usize> {
        Some(self.validation.as_ref()?.best_trees).filter(|_| self.settings.early_stopping_rounds > 0)
    }

    /// Measures the model on the validation rows: by the loss's own measure, or else by the RMSE.
    fn follow(&mut self) -> Result<(), Error> {
        let Self { model, validation: Some(validation), machine, .. } = self else { return Ok(()) };
        validation.tracker.follow(model, machine.simd);
        let mut sums = validation.tracker.sums();
        sums.iter_mut().for_each(|sum| *sum = model.bounds.clamp(*sum));
        validation.current = validation.loss.measure(&sums, machine.collective)?.unwrap_or_else(|| {
            let rows = validation.loss.rows();
            sums.iter_mut()
                .zip(&rows.targets)
                .for_each(|(sum, target)| *sum = model.link.mean(*sum) - target);
            exact::root_mean_square(&sums, rows.weights(), machine.collective)
        });
        model.history.validation.push(validation.current);
        if validation.current < validation.least {
            validation.least = validation.current;
            validation.best_trees = model.trees();
        }
        Ok(())
    }
}
