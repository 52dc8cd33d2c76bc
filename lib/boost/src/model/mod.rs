//! A trained model, its file, and its forecasts.

mod apply;
mod distribution;
mod forecasts;
mod forest;
mod gaps;
mod history;
mod law;
mod link;
mod responder;
pub mod shape;
mod stored;
mod tree;

use serde::{Deserialize, Serialize};

pub use apply::Forecaster;
pub use distribution::{Distribution, Forecast};
pub use forecasts::{ForecastBatches, Forecasts, Query};
pub use forest::Recursion;
pub use gaps::{Gaps, Outlook};
pub use history::{Choice, History};
pub use law::Law;
pub use link::{Link, softmax};
pub use responder::Responder;
pub use shape::Shape;
pub use stored::{FileError, SERIES_MAGIC};
pub use tree::{Growth, Leaf, Rule, Split, Test, Tree};

use crate::Schema;
use crate::drift::Profile;

/// Trees whose leaves each move a forecast's mean and add to its variance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The columns that it reads.
    pub schema: Schema,
    /// The family of its forecasts, unless [`Model::law`] has a better one.
    pub(crate) distribution: Distribution,
    /// The sum before the first tree.
    pub(crate) start: f64,
    /// A power of two near the sums' spread. Variances are summed in its square, so they cannot overflow.
    pub(crate) unit: f64,
    pub(crate) tree_correlation: f64,
    pub(crate) trees: Vec<Tree>,
    /// The scale on which the trees add up.
    #[serde(default)]
    pub(crate) link: Link,
    #[serde(default)]
    pub(crate) variance: Variance,
    /// How training went.
    #[serde(default)]
    pub history: History,
    /// What its means are kept within.
    #[serde(default)]
    pub(crate) bounds: Bounds,
    /// With more than two classes, each one's sum before the first tree. The trees then take the classes in turn.
    #[serde(default)]
    pub(crate) class_starts: Vec<f64>,
    /// What its training table was like.
    #[serde(default)]
    pub(crate) profile: Option<Profile>,
    /// That of the file which it was read from, whatever version that had.
    #[serde(skip)]
    pub(crate) checksum: Option<u32>,
}

/// The ends of a target's range that a sum of trees may stray past, though a mean cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// 0, if no training target was below it.
    pub lowest: Option<f64>,
    /// 1, if all were 0 or 1.
    pub highest: Option<f64>,
}

impl Bounds {
    #[inline]
    pub(crate) fn clamp(self, mean: f64) -> f64 {
        mean.max(self.lowest.unwrap_or(f64::MIN)).min(self.highest.unwrap_or(f64::MAX))
    }
}

/// Where a forecast's standard deviation and shape come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Variance {
    /// The spreads of the leaves, by PGBM's recursion, and the model's family.
    #[default]
    Leaves,
    /// Residuals that the trees had not seen.
    Calibrated(Calibration),
    /// The probabilities: the mean is that of a 1, or each class has its own.
    Binary,
}

/// A second, small model of the size of a row's residual.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The logarithm of that size before the first tree.
    pub start: f64,
    pub trend: Trend,
    /// Their steps add to it. They have one feature more than the other trees: the forecast's mean.
    pub trees: Vec<Tree>,
    pub shape: Shape,
    /// Whether forecasts take the model's family in place of the shape.
    pub uses_family: bool,
    #[serde(default)]
    pub future: Option<Future>,
}

/// How much wider the forecasts are of rows that are dated after all training rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Future {
    pub feature: usize,
    /// Its last date in training.
    pub after: f64,
    pub factor: f64,
}

/// The part of a residual's size that follows the mean: (1 + mean / `floor`) to the `power`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    pub power: f64,
    pub floor: f64,
}

impl Trend {
    pub const NONE: Self = Self { power: 0.0, floor: 1.0 };

    #[inline]
    pub fn log_size(self, mean: f64) -> f64 {
        if self.power == 0.0 {
            0.0
        } else {
            self.power * libm::log(1.0 + (mean / self.floor).clamp(0.0, 1e100))
        }
    }
}

impl Model {
    pub(crate) fn without_trees(schema: Schema) -> Self {
        Self {
            schema,
            distribution: Distribution::Normal,
            start: 0.0,
            unit: 1.0,
            tree_correlation: 0.0,
            trees: Vec::new(),
            link: Link::Identity,
            variance: Variance::Leaves,
            history: History::default(),
            bounds: Bounds::default(),
            class_starts: Vec::new(),
            profile: None,
            checksum: None,
        }
    }

    /// How many splits test each feature, or what is derived from it.
    pub(crate) fn uses_of_features(&self) -> Vec<usize> {
        let mut uses = vec![0; self.schema.features.len()];
        self.trees
            .iter()
            .flat_map(|tree| &tree.splits)
            .for_each(|split| uses[self.schema.feature_behind(split.rule.feature)] += 1);
        uses
    }

    /// How many trees it has, for each class if there are more than two.
    pub fn trees(&self) -> usize {
        self.trees.len() / self.sums_per_row()
    }

    /// Drops all but the first of those.
    pub(crate) fn keep_trees(&mut self, trees: usize) {
        self.trees.truncate(trees * self.sums_per_row());
    }

    /// The most that one of its last trees gained.
    pub(crate) fn last_gain(&self) -> f64 {
        self.trees.iter().rev().take(self.sums_per_row()).map(Tree::gain).fold(0.0, f64::max)
    }

    /// A row's sums before the first tree.
    pub(crate) fn starts(&self) -> &[f64] {
        if self.class_starts.is_empty() { std::slice::from_ref(&self.start) } else { &self.class_starts }
    }

    /// One, or one for each class if there are more than two.
    pub(crate) fn sums_per_row(&self) -> usize {
        self.starts().len()
    }

    /// The model whose sums are an average of those of `models`, each with its share. The first gives all else.
    pub(crate) fn average(models: impl IntoIterator<Item = (Self, f64)>) -> Self {
        let (mut sum, mut total) = (None::<Self>, 0.0);
        for (mut model, share) in models {
            total += share;
            model.trees.iter_mut().for_each(|tree| tree.scale(share));
            let Some(sum) = &mut sum else {
                sum = Some(model);
                continue;
            };
            // A running mean leaves equal starts exactly as they are.
            let starts =
                sum.class_starts.iter_mut().zip(model.class_starts).chain([(&mut sum.start, model.start)]);
            starts.for_each(|(mean, start)| *mean += (start - *mean) * (share / total));
            sum.trees.extend(model.trees);
        }
        sum.expect("an average has a model")
    }

    pub(crate) fn recursion(&self) -> Recursion {
        Recursion { per_unit: self.unit.recip(), correlation: self.tree_correlation }
    }

    /// The mean that a sum of its trees stands for.
    #[inline]
    pub(crate) fn mean(&self, sum: f64) -> f64 {
        self.bounds.clamp(self.link.mean(sum))
    }

    /// The correlation between successive trees, which counts only for variances from the leaves.
    pub fn tree_correlation(&self) -> f64 {
        self.tree_correlation
    }

    /// The distribution of its forecasts.
    pub fn law(&self) -> Law<'_> {
        match &self.variance {
            Variance::Calibrated(calibration) if !calibration.uses_family => Law::Learnt(&calibration.shape),
            Variance::Binary => Law::Binary,
            _ => Law::Family(self.distribution),
        }
    }

    /// The same, with forecasts of a named family. Means and standard deviations stay.
    pub fn with_family(mut self, distribution: Distribution) -> Self {
        if let Variance::Calibrated(calibration) = &mut self.variance {
            calibration.uses_family = true;
        }
        Self { distribution, ..self }
    }

    /// The same, with standard deviations from the leaves, whose trees have this correlation from -1 to 1.
    pub fn with_tree_correlation(self, tree_correlation: f64) -> Self {
        Self { tree_correlation, variance: Variance::Leaves, ..self }
    }
}
