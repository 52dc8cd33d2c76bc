//! A model in training: tree after tree, with validation, early stopping and resumption.

use muster_collective::Collective;
use serde::Serialize;

use crate::booster::Booster;
use crate::model::stored::Format;
use crate::model::{Tracker, Tree};
use crate::random::{Purpose, Stream};
use crate::{BinnedTable, Dataset, Error, Loss, Model, Schema, Score, Scorer, Settings, Simd, exact};

const CHECKPOINT: Format = Format { name: "checkpoint", magic: b"MUSTER PGBM CHECKPOINT\n", version: 1 };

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
    collective: &'a dyn Collective,
    booster: Booster<'a>,
    model: Model,
    validation: Option<Validation>,
}

struct Validation {
    tracker: Tracker,
    targets: Vec<f64>,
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
        let start = training.loss.start(collective);
        let deviations: Vec<f64> = training.targets.iter().map(|target| target - start).collect();
        let model = Model {
            schema: training.schema.clone(),
            distribution: settings.distribution,
            start,
            unit: exact::scale_for(exact::largest(&deviations, collective), 0).recip(),
            tree_correlation: settings
                .tree_correlation
                .unwrap_or(libm::log10(training.table.total_rows as f64) / 100.0),
            trees: Vec::new(),
            link: Default::default(),
            variance: Default::default(),
            history: Default::default(),
        };
        let validation = validation.map(|dataset| Validation {
            tracker: Tracker::new(&dataset, &model),
            targets: dataset.into_targets(),
            best_loss: f64::INFINITY,
            best_trees: 0,
        });
        let booster = Booster::new(training.table, training.loss, start, settings, simd, collective);
        Self { training, settings, simd, collective, booster, model, validation }
    }

    /// How many trees have been grown.
    pub fn trees(&self) -> usize {
        self.model.trees.len()
    }

    /// Whether it has all its trees, or has stopped improving.
    pub fn is_finished(&self) -> bool {
        let patience = self.settings.early_stopping_rounds;
        self.trees() >= self.settings.n_estimators
            || self.best_trees().is_some_and(|best| self.trees() - best >= patience)
    }

    /// Grows the next tree.
    pub fn step(&mut self) -> Result<(), Error> {
        let tree = self.booster.grow()?;
        self.add(tree);
        Ok(())
    }

    /// The state of the model so far.
    pub fn summary(&self) -> Summary {
        let validation = self.validation.as_ref().map(|validation| {
            let mut scorer = Scorer::default();
            scorer.add(self.model.law(), &validation.tracker.forecasts(&self.model), &validation.targets);
            scorer.score(self.collective)
        });
        Summary { trees: self.trees(), loss: validation.map(|score| score.rmse), validation }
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

    /// A file from which [`Fit::resume`] goes on, at any rank count.
    pub fn checkpoint(&self) -> Vec<u8> {
        CHECKPOINT.seal(&(self.fingerprint(), &self.model.trees))
    }

    /// Takes over a checkpoint's trees, unless it is damaged or from other data or settings. The fit then ends
    /// in the same bytes as one that was never stopped.
    pub fn resume(&mut self, checkpoint: &[u8]) -> Result<bool, Error> {
        let Ok((fingerprint, trees)) = CHECKPOINT.open::<(u64, Vec<Tree>)>(checkpoint) else {
            return Ok(false);
        };
        let features = self.model.schema.features.len();
        if fingerprint != self.fingerprint() || !trees.iter().all(|tree| tree.is_sound(features)) {
            return Ok(false);
        }
        for tree in trees {
            if self.is_finished() {
                break;
            }
            self.booster.replay(&tree)?;
            self.add(tree);
        }
        Ok(true)
    }

    fn best_trees(&self) -> Option<usize> {
        self.validation
            .as_ref()
            .filter(|_| self.settings.early_stopping_rounds > 0)
            .map(|validation| validation.best_trees)
    }

    fn add(&mut self, tree: Tree) {
        self.model.trees.push(tree);
        let Some(validation) = &mut self.validation else { return };
        validation.tracker.follow(&self.model, self.simd);
        let mut errors = validation.tracker.means();
        errors.iter_mut().zip(&validation.targets).for_each(|(mean, target)| *mean -= target);
        let loss = exact::root_mean_square(&errors, self.collective);
        if loss < validation.best_loss {
            (validation.best_loss, validation.best_trees) = (loss, self.model.trees.len());
        }
    }

    /// A hash of all that decides the trees. What decides only how many there are, or how they are used, is left out.
    fn fingerprint(&self) -> u64 {
        let Settings {
            learning_rate,
            max_leaves,
            min_data_in_leaf,
            min_split_gain,
            reg_lambda,
            bagging_fraction,
            feature_fraction,
            seed,
            max_bin: _,
            n_estimators: _,
            early_stopping_rounds: _,
            tree_correlation: _,
            distribution: _,
        } = *self.settings;
        let floats =
            [learning_rate, min_split_gain, reg_lambda, bagging_fraction, feature_fraction].map(f64::to_bits);
        let kinds = self.model.schema.features.iter().map(|feature| feature.categories.is_some().into());
        let settings = [max_leaves as u64, min_data_in_leaf as u64].into_iter().chain(floats).chain(kinds);
        let data = self.training.table.fingerprint(self.training.targets, self.collective);
        settings.fold(Stream::new(seed, Purpose::Fingerprint), Stream::fork).bits(data)
    }
}
