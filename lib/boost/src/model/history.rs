//! What a model records of its training. No forecast depends on it.

use serde::{Deserialize, Serialize};

use crate::{Model, TreeSettings, TreeShape};

/// What a model records of its training.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The name of the loss, such as `squared`.
    pub loss: String,
    /// The name of the metric that follows, such as `rmse`.
    pub metric: String,
    /// That metric on the validation rows after each tree, also after those that early stopping cut.
    /// Empty without such rows. The trees of a model that was continued come before its first value.
    /// If the fit has chosen its trees, this is the first choice's metric on the folds.
    pub validation: Vec<f64>,
    /// How many trees the model had before the first of those values.
    pub trees_before: usize,
    /// What the fit has chosen, the heaviest first. Empty for a plain run.
    #[serde(default)]
    pub choices: Vec<Choice>,
}

/// Some of the sequences of trees that a model averages, which share their [`Settings`](crate::Settings).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Choice {
    pub shape: TreeShape,
    /// Their share of the average.
    pub weight: f64,
    /// How many there are.
    pub members: usize,
    pub n_estimators: usize,
    pub learning_rate: f64,
    pub max_leaves: usize,
    pub min_data_in_leaf: usize,
    pub reg_lambda: f64,
    pub bagging_fraction: f64,
    pub feature_fraction: f64,
    /// The metric of one of them alone, on rows that it had not seen.
    pub fold_loss: f64,
}

impl Choice {
    pub(crate) fn of(settings: &TreeSettings, members: &[Model], weight: f64, fold_loss: f64) -> Self {
        Self {
            shape: settings.shape,
            weight,
            members: members.len(),
            n_estimators: members.iter().map(Model::trees).max().unwrap_or(0),
            learning_rate: settings.learning_rate,
            max_leaves: settings.max_leaves,
            min_data_in_leaf: settings.min_data_in_leaf,
            reg_lambda: settings.reg_lambda,
            bagging_fraction: settings.bagging_fraction,
            feature_fraction: settings.feature_fraction,
            fold_loss,
        }
    }
}
