//! The parameters of a fit, under PGBM's names.

use crate::{Distribution, Error};

/// The most bins of one feature, the one for missing values included.
pub const MAX_BINS: usize = 4096;
/// The most leaves of one tree.
pub const MAX_LEAVES: usize = 1 << 16;

/// Everything, beside the data, that decides a model's bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The most trees.
    pub n_estimators: usize,
    /// The share of each leaf's step that is taken.
    pub learning_rate: f64,
    /// The most leaves of a tree.
    pub max_leaves: usize,
    /// The most bins of a feature, the one for missing values included.
    pub max_bin: usize,
    /// The fewest rows of a leaf.
    pub min_data_in_leaf: usize,
    /// The gain that a split must exceed.
    pub min_split_gain: f64,
    /// The L2 penalty on leaf values, in units of `unit_hessian`.
    pub reg_lambda: f64,
    /// The hessian that a penalty of 1 weighs as much as. Training takes it from the loss and the targets.
    pub unit_hessian: f64,
    /// The chance that a tree sees a row.
    pub bagging_fraction: f64,
    /// The share of the features that a tree sees.
    pub feature_fraction: f64,
    /// How many trees in a row may fail to improve on the validation rows; 0 for any number.
    pub early_stopping_rounds: usize,
    /// The correlation between successive trees; by default a hundredth of the row count's logarithm.
    pub tree_correlation: Option<f64>,
    /// The family of the forecasts.
    pub distribution: Distribution,
    /// The seed of bagging, of the choice of features and of the sample that bins come from.
    pub seed: u64,
    /// For the first features: 1 if the mean may only rise with it, -1 if only fall, and else 0.
    pub monotone: Vec<i8>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            n_estimators: 100,
            learning_rate: 0.1,
            max_leaves: 32,
            max_bin: 256,
            min_data_in_leaf: 3,
            min_split_gain: 0.0,
            reg_lambda: 1.0,
            unit_hessian: 1.0,
            bagging_fraction: 1.0,
            feature_fraction: 1.0,
            early_stopping_rounds: 100,
            tree_correlation: None,
            distribution: Distribution::Normal,
            seed: 2_147_483_647,
            monotone: Vec::new(),
        }
    }
}

impl Settings {
    /// What is added to a leaf's sum of hessians.
    pub(crate) fn penalty(&self) -> f64 {
        self.reg_lambda * self.unit_hessian
    }

    /// Refuses the first value that is out of its range. The rest of this crate relies on it.
    pub fn check(&self) -> Result<(), Error> {
        let fraction = (f64::MIN_POSITIVE..=1.0, "above 0 and at most 1");
        let penalty = (0.0..=f64::MAX, "finite and at least 0");
        let count = (1.0..=f64::MAX, "at least 1");
        for (name, value, (range, allowed)) in [
            ("n-estimators", self.n_estimators as f64, count.clone()),
            ("learning-rate", self.learning_rate, fraction.clone()),
            ("max-leaves", self.max_leaves as f64, (2.0..=MAX_LEAVES as f64, "from 2 to 65536")),
            ("max-bin", self.max_bin as f64, (3.0..=MAX_BINS as f64, "from 3 to 4096")),
            ("min-data-in-leaf", self.min_data_in_leaf as f64, count),
            ("min-split-gain", self.min_split_gain, penalty.clone()),
            ("reg-lambda", self.reg_lambda, penalty),
            ("bagging-fraction", self.bagging_fraction, fraction.clone()),
            ("feature-fraction", self.feature_fraction, fraction),
            ("tree-correlation", self.tree_correlation.unwrap_or(0.0), (-1.0..=1.0, "from -1 to 1")),
        ] {
            if !range.contains(&value) {
                return Err(Error::Setting { name, value, allowed });
            }
        }
        Ok(())
    }
}
