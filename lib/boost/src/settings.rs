//! The parameters of a fit, under PGBM's names.

use std::ops::{Deref, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::Error;

/// The most bins of one feature, the one for missing values included.
pub const MAX_BINS: usize = 4096;
/// The most leaves of one tree.
pub const MAX_LEAVES: usize = 1 << 16;

/// How the trees are grown.
///
/// Without `n_estimators`, the fit chooses all that is unset from the table. With it, the fit is one plain run of
/// trees, and what is unset has PGBM's default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The most trees, for each class if there are more than two.
    pub n_estimators: Option<usize>,
    /// The share of each leaf's step that is taken.
    pub learning_rate: Option<f64>,
    /// The most leaves of a tree.
    pub max_leaves: Option<usize>,
    /// The most bins of a feature, the one for missing values included.
    pub max_bin: usize,
    /// The fewest rows of a leaf.
    pub min_data_in_leaf: Option<usize>,
    /// The gain that a split must exceed.
    pub min_split_gain: f64,
    /// The L2 penalty on leaf values, in typical rows.
    pub reg_lambda: Option<f64>,
    /// The chance that a tree sees a row.
    pub bagging_fraction: Option<f64>,
    /// The share of the features that a tree sees.
    pub feature_fraction: Option<f64>,
    /// How many trees in a row may fail to improve on rows that they have not seen; 0 for any number.
    pub early_stopping_rounds: Option<usize>,
    /// The seed of all random choices.
    pub seed: u64,
    /// How the trees pick their splits.
    pub shape: Option<TreeShape>,
}

impl Default for Settings {
    fn default() -> Self {
        let TreeSettings { max_bin, min_split_gain, seed, .. } = TreeSettings::default();
        Self {
            n_estimators: None,
            learning_rate: None,
            max_leaves: None,
            max_bin,
            min_data_in_leaf: None,
            min_split_gain,
            reg_lambda: None,
            bagging_fraction: None,
            feature_fraction: None,
            early_stopping_rounds: None,
            seed,
            shape: None,
        }
    }
}

impl Settings {
    /// What is set, and the rest as in `open`.
    pub(crate) fn over(&self, open: TreeSettings) -> TreeSettings {
        TreeSettings {
            n_estimators: self.n_estimators.unwrap_or(open.n_estimators),
            learning_rate: self.learning_rate.unwrap_or(open.learning_rate),
            max_leaves: self.max_leaves.unwrap_or(open.max_leaves),
            max_bin: self.max_bin,
            min_data_in_leaf: self.min_data_in_leaf.unwrap_or(open.min_data_in_leaf),
            min_split_gain: self.min_split_gain,
            reg_lambda: self.reg_lambda.unwrap_or(open.reg_lambda),
            bagging_fraction: self.bagging_fraction.unwrap_or(open.bagging_fraction),
            feature_fraction: self.feature_fraction.unwrap_or(open.feature_fraction),
            early_stopping_rounds: self.early_stopping_rounds.unwrap_or(open.early_stopping_rounds),
            seed: self.seed,
            shape: self.shape.unwrap_or(open.shape),
        }
    }

    /// Those of a plain run.
    pub(crate) fn plain(&self) -> TreeSettings {
        self.over(TreeSettings::default())
    }
}

/// How a tree picks its splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TreeShape {
    /// The best split of any leaf comes next, as in PGBM.
    BestFirst,
    /// All leaves of a level take one rule, whose gain has some noise.
    Symmetric,
    /// Best first, but a leaf tries one random threshold of each feature.
    Random,
}

impl TreeShape {
    /// `best-first`, `symmetric` or `random`.
    pub fn name(self) -> &'static str {
        match self {
            Self::BestFirst => "best-first",
            Self::Symmetric => "symmetric",
            Self::Random => "random",
        }
    }
}

/// The [`Settings`] of one sequence of trees, with nothing left open. The default is PGBM's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeSettings {
    pub n_estimators: usize,
    pub learning_rate: f64,
    pub max_leaves: usize,
    pub max_bin: usize,
    pub min_data_in_leaf: usize,
    pub min_split_gain: f64,
    pub reg_lambda: f64,
    pub bagging_fraction: f64,
    pub feature_fraction: f64,
    pub early_stopping_rounds: usize,
    pub seed: u64,
    pub shape: TreeShape,
}

impl Default for TreeSettings {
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
            shape: TreeShape::BestFirst,
        }
    }
}

impl TreeSettings {
    /// Refuses the first value that is out of its range. The rest of this crate relies on it.
    pub fn check(&self) -> Result<(), Error> {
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
    pub given: TreeSettings,
    /// What is added to a leaf's sum of hessians.
    pub penalty: f64,
    /// For each feature: 1 if the mean may only rise with it, -1 if only fall, and else 0. Empty if all are 0.
    pub monotone: Vec<i8>,
}

impl From<TreeSettings> for FitSettings {
    fn from(given: TreeSettings) -> Self {
        Self { given, penalty: given.reg_lambda, monotone: Vec::new() }
    }
}

impl Deref for FitSettings {
    type Target = TreeSettings;

    fn deref(&self) -> &TreeSettings {
        &self.given
    }
}
