//! The parameters of a fit, under PGBM's names.

use std::ops::{Deref, RangeInclusive};

use crate::Error;

/// The most bins of one feature, the one for missing values included.
pub const MAX_BINS: usize = 4096;
/// The most leaves of one tree.
pub const MAX_LEAVES: usize = 1 << 16;

/// How the trees are grown.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// The L2 penalty on leaf values, in typical rows.
    pub reg_lambda: f64,
    /// The chance that a tree sees a row.
    pub bagging_fraction: f64,
    /// The share of the features that a tree sees.
    pub feature_fraction: f64,
    /// How many trees in a row may fail to improve on the validation rows; 0 for any number.
    pub early_stopping_rounds: usize,
    /// The seed of bagging, of the choice of features and of the sample that bins come from.
    pub seed: u64,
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
            bagging_fraction: 1.0,
            feature_fraction: 1.0,
            early_stopping_rounds: 100,
            seed: 2_147_483_647,
        }
    }
}

impl Settings {
    /// Refuses the first value that is out of its range. The rest of this crate relies on it.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let fraction = |name, value| require(name, value, f64::MIN_POSITIVE..=1.0, "above 0 and at most 1");
        let penalty = |name, value| require(name, value, 0.0..=f64::MAX, "finite and at least 0");
        let count = |name, value: usize| require(name, value as f64, 1.0..=f64::MAX, "at least 1");
        count("n_estimators", self.n_estimators)?;
        fraction("learning_rate", self.learning_rate)?;
        require("max_leaves", self.max_leaves as f64, 2.0..=MAX_LEAVES as f64, "from 2 to 65536")?;
        require("max_bin", self.max_bin as f64, 3.0..=MAX_BINS as f64, "from 3 to 4096")?;
        count("min_data_in_leaf", self.min_data_in_leaf)?;
        penalty("min_split_gain", self.min_split_gain)?;
        penalty("reg_lambda", self.reg_lambda)?;
        fraction("bagging_fraction", self.bagging_fraction)?;
        fraction("feature_fraction", self.feature_fraction)
    }
}

/// Refuses a setting outside `range`, which `allowed` puts in words.
pub fn require(
    name: &'static str,
    value: f64,
    range: RangeInclusive<f64>,
    allowed: &'static str,
) -> Result<(), Error> {
    if range.contains(&value) { Ok(()) } else { Err(Error::Setting { name, value, allowed }) }
}

/// Refuses a level or a share that is not strictly between 0 and 1.
pub fn require_level(name: &'static str, level: f64) -> Result<(), Error> {
    require(name, level, 0f64.next_up()..=1f64.next_down(), "between 0 and 1")
}

/// The settings of one fit, with those that follow from its table and its loss.
#[derive(Clone)]
pub struct FitSettings {
    pub given: Settings,
    /// What is added to a leaf's sum of hessians.
    pub penalty: f64,
    /// For each feature: 1 if the mean may only rise with it, -1 if only fall, and else 0. Empty if all are 0.
    pub monotone: Vec<i8>,
}

impl From<Settings> for FitSettings {
    fn from(given: Settings) -> Self {
        Self { given, penalty: given.reg_lambda, monotone: Vec::new() }
    }
}

impl Deref for FitSettings {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.given
    }
}
