//! One sequence of trees in training, with validation, early stopping and resumption.

use std::cell::OnceCell;

use muster_collective::Collective;
use serde::Serialize;

use crate::booster::Booster;
use crate::gpu::Accelerator;
use crate::journal::Journal;
use crate::model::{Bounds, Test, Tracker, Tree, Variance};
use crate::random::{Purpose, Stream};
use crate::{
    BinnedTable, Dataset, Error, Forecast, History, Link, Loss, Model, Rows, Schema, Score, Scorer, Settings,
    Simd, exact,
};

/// What is learnt from.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    /// The table's columns.
    pub schema: &'a Schema,
    /// This rank's rows.
    pub table: &'a BinnedTable,
    /// Their targets.
    pub targets: &'a [f64],
    /// The loss over them.
    pub loss: &'a dyn Loss,
}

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
    training: Training<'a>,
    settings: &'a Settings,
    simd: Simd,
    gpu: Option<&'a Accelerator>,
    collective: &'a dyn Collective,
    booster: Booster<'a>,
    model: Model,
    validation: Option<Validation<'a>>,
    enough: Option<Enough>,
    /// The rows with their other columns, and a description of the loss and the start, if those are not the default.
    context: Option<(&'a Rows, String)>,
    fingerprint: OnceCell<u64>,
}

/// Where other fits found that trees stop helping. A fit that has seen more than they did, such as a recent change,
/// may have more to learn, so it goes on while its trees gain more than their last did.
#[derive(Clone, Copy)]
pub(crate) struct Enough {
    pub trees: usize,
    pub gain: f64,
}

/// What became of a fit's trees in a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resumption {
    Resumed,
    NotFound,
    /// Some may have been taken over before that showed, so the fit is of no more use.
    OfAnotherLoss,
}

struct Validation<'a> {
    tracker: Tracker,
    targets: Vec<f64>,
    loss: Option<&'a dyn Loss>,
    best_loss: f64,
    best_trees: usize,
}

impl<'a> Fit<'a> {
    /// A fit with no trees yet.
    pub fn new(
        training: Training<'a>,
        validation: Option<Dataset>,
        settings: &'a Settings,
        simd: Simd,
        collective: &'a dyn Collective,
    ) -> Self {
        let mut fit = Self::on((simd, None), training, settings, collective);
        validation.inspect(|dataset| fit.validate_on(dataset, None));
        fit
    }

    /// The same without validation rows, on a GPU if one is given.
    pub(crate) fn on(
        (simd, gpu): (Simd, Option<&'a Accelerator>),
        training: Training<'a>,
        settings: &'a Settings,
        collective: &'a dyn Collective,
    ) -> Self {
        let (start, link) = (training.loss.start(collective), training.loss.link());
        let deviations: Vec<f64> = training.targets.iter().map(|target| target - start).collect();
        let spread = exact::scale_for(exact::largest(&deviations, collective), 0).recip();
        let booster = Booster::new(training.table, training.loss, start, settings, (simd, gpu), collective);
        let model = Model {
            schema: training.schema.clone(),
            distribution: settings.distribution,
            start,
            unit: if link == Link::Identity { spread } else { 1.0 },
            tree_correlation: settings
                .tree_correlation
                .unwrap_or(libm::log10(booster.counted_rows() as f64) / 100.0),
            trees: Vec::new(),
            link,
            variance: Variance::Leaves,
            history: History::default(),
            bounds: Bounds::default(),
            checksum: None,
        };
        Self {
            training,
            settings,
            simd,
            gpu,
            collective,
            booster,
            model,
            validation: None,
            enough: None,
            context: None,
            fingerprint: OnceCell::new(),
        }
    }

    /// Takes over the trees of `model`, before anything else is done. `dataset` has the training rows.
    pub(crate) fn continue_from(&mut self, model: &Model, dataset: &Dataset) -> Result<(), Error> {
        let Self { training: Training { table, loss, .. }, settings, simd, gpu, collective, .. } = *self;
        self.booster = Booster::new(table, loss, model.start, settings, (simd, gpu), collective);
        (self.model.start, self.model.unit, self.model.trees) =
            (model.start, model.unit, model.trees.clone());
        self.model.history.trees_before = model.trees();
        // On the bins that they were grown on, replaying them makes two fits end as one longer fit would.
        let has_edge = |split: &crate::model::Split| match split.rule.test {
            Test::Below(threshold) => {
                threshold
                    == table.edges[split.rule.feature]
                        .threshold_after(table.edges[split.rule.feature].last_bin_below(threshold))
            }
            Test::Among(_) => true,
        };
        if model.trees.iter().flat_map(|tree| &tree.splits).all(has_edge) {
            return self
                .model
                .trees
                .iter_mut()
                .try_for_each(|tree| self.booster.replay(tree, false).map(drop));
        }
        self.booster.start_from(&model.sums(dataset, simd), model.trees());
        Ok(())
    }

    /// Follows the `loss` over the rows of `dataset`, or without one their RMSE.
    pub(crate) fn validate_on(&mut self, dataset: &Dataset, loss: Option<&'a dyn Loss>) {
        let (tracker, targets) = (Tracker::new(dataset, &self.model), dataset.targets().to_vec());
        self.validation =
            Some(Validation { tracker, targets, loss, best_loss: f64::INFINITY, best_trees: self.trees() });
        // New trees must do better than those that are continued.
        if self.trees() > 0 {
            self.follow();
            self.model.history.validation.clear();
        }
    }

    /// Makes a checkpoint depend on the other columns of `rows`, and on `description` unless that is empty.
    pub(crate) fn set_context(&mut self, rows: &'a Rows, description: String) {
        self.context = Some((rows, description));
    }

    /// Ends it there, unless it has all its trees before.
    pub(crate) fn stop_at(&mut self, enough: Option<Enough>) {
        self.enough = enough;
    }

    /// Keeps its means within `bounds`.
    pub(crate) fn bound(&mut self, bounds: Bounds) {
        self.model.bounds = bounds;
    }

    /// Makes its forecasts those of a target that is 0 or 1.
    pub(crate) fn make_binary(&mut self) {
        self.model.variance = Variance::Binary;
    }

    /// How many trees the model has.
    pub fn trees(&self) -> usize {
        self.model.trees.len()
    }

    /// Those that this fit has grown.
    pub(crate) fn grown(&self) -> &[Tree] {
        &self.model.trees[self.model.history.trees_before..]
    }

    /// Whether it has all its trees, or has stopped improving.
    pub fn is_finished(&self) -> bool {
        let patience = self.settings.early_stopping_rounds;
        let has_enough = |Enough { trees, gain }| {
            self.trees() >= trees && self.model.trees.last().is_none_or(|tree| tree.gain() <= gain)
        };
        self.grown().len() >= self.settings.n_estimators
            || self.enough.is_some_and(has_enough)
            || self.best_trees().is_some_and(|best| self.trees() - best >= patience)
    }

    /// Grows the next tree.
    pub fn step(&mut self) -> Result<(), Error> {
        let tree = self.booster.grow()?;
        self.add(tree)
    }

    /// The state of the model so far.
    pub fn summary(&self) -> Summary {
        let scored = self.validation.as_ref().map(|validation| {
            let weights = validation.loss.and_then(Loss::weights);
            let score = score(
                &self.model,
                &validation.tracker.forecasts(&self.model),
                (&validation.targets, weights),
                self.collective,
            );
            (self.measure(validation), score)
        });
        Summary {
            trees: self.trees(),
            loss: scored.map(|(loss, _)| loss),
            validation: scored.map(|(_, score)| score),
        }
    }

    /// The model, cut back to its best tree if early stopping is on.
    pub fn finish(mut self) -> (Model, Summary) {
        self.model.trees.truncate(self.best_trees().unwrap_or(usize::MAX));
        if let Some(validation) = &mut self.validation {
            validation.tracker.follow(&self.model, self.simd);
        }
        let summary = self.summary();
        (self.model, summary)
    }

    /// The model with all the trees that were grown.
    pub(crate) fn into_whole_model(self) -> Model {
        self.model
    }

    /// Takes over this fit's trees from `journal`, and then ends in the same bytes as one that was never stopped. If
    /// it `doubts` that the loss is still the same, it checks each tree against it.
    pub(crate) fn resume_from(&mut self, journal: &mut Journal, doubts: bool) -> Result<Resumption, Error> {
        let features = self.model.schema.features.len();
        let trees = (!journal.is_empty()).then(|| journal.take(self.fingerprint())).flatten();
        let Some(trees) = trees.filter(|trees| trees.iter().all(|tree| tree.is_sound(features))) else {
            return Ok(Resumption::NotFound);
        };
        for mut tree in trees {
            if self.is_finished() {
                break;
            }
            if !self.booster.replay(&mut tree, doubts)? {
                return Ok(Resumption::OfAnotherLoss);
            }
            self.add(tree)?;
        }
        Ok(Resumption::Resumed)
    }

    fn best_trees(&self) -> Option<usize> {
        self.validation
            .as_ref()
            .filter(|_| self.settings.early_stopping_rounds > 0)
            .map(|validation| validation.best_trees)
    }

    fn add(&mut self, tree: Tree) -> Result<(), Error> {
        self.model.trees.push(tree);
        self.follow();
        self.validation.as_ref().and_then(|validation| validation.loss).map_or(Ok(()), Loss::check)
    }

    fn follow(&mut self) {
        let Some(mut validation) = self.validation.take() else { return };
        validation.tracker.follow(&self.model, self.simd);
        let loss = self.measure(&validation);
        self.model.history.validation.push(loss);
        if loss < validation.best_loss {
            (validation.best_loss, validation.best_trees) = (loss, self.model.trees.len());
        }
        self.validation = Some(validation);
    }

    fn measure(&self, Validation { tracker, targets, loss, .. }: &Validation) -> f64 {
        let mut sums = tracker.sums();
        sums.iter_mut().for_each(|sum| *sum = self.model.bounds.clamp(*sum));
        loss.and_then(|loss| loss.measure(&sums, self.collective)).unwrap_or_else(|| {
            sums.iter_mut().zip(targets).for_each(|(sum, target)| *sum = self.model.link.mean(*sum) - target);
            exact::weighted_root_mean_square(&sums, loss.and_then(Loss::weights), self.collective)
        })
    }

    /// A hash of all that decides the trees. What decides only how many there are, or how they are used, is left
    /// out. So is what version 1 lacked, as long as it has its default. All ranks make the first call together.
    pub(crate) fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let Settings {
                learning_rate,
                max_leaves,
                min_data_in_leaf,
                min_split_gain,
                reg_lambda,
                bagging_fraction,
                feature_fraction,
                seed,
                ref monotone,
                unit_hessian: _,
                max_bin: _,
                n_estimators: _,
                early_stopping_rounds: _,
                tree_correlation: _,
                distribution: _,
            } = *self.settings;
            let floats = [learning_rate, min_split_gain, reg_lambda, bagging_fraction, feature_fraction]
                .map(f64::to_bits);
            let kinds = self.model.schema.features.iter().map(|feature| feature.categories.is_some().into());
            let settings =
                [max_leaves as u64, min_data_in_leaf as u64].into_iter().chain(floats).chain(kinds);
            let settings = settings.chain(monotone.iter().map(|&direction| direction as u64));
            let (rows, description) =
                self.context.as_ref().map_or((None, ""), |(rows, text)| (Some(*rows), text));
            let sides = |row, hash| rows.map_or(hash, |rows| rows.hash_of_sides(row, hash));
            let data = self.training.table.fingerprint(self.training.targets, sides, self.collective);
            settings
                .fold(Stream::new(seed, Purpose::Fingerprint), Stream::fork)
                .fork_by_text(description)
                .bits(data)
        })
    }
}

/// The score of `model`'s `forecasts` on all ranks.
pub fn score(
    model: &Model,
    forecasts: &[Forecast],
    (targets, weights): (&[f64], Option<&[f64]>),
    collective: &dyn Collective,
) -> Score {
    let mut scorer = Scorer::default();
    match weights {
        Some(weights) => scorer.add_weighted(model.law(), forecasts, targets, weights),
        None => scorer.add(model.law(), forecasts, targets),
    }
    scorer.score(collective)
}
