//! A tree, as the list of the splits that grew it.

use serde::{Deserialize, Serialize};

use crate::settings::MAX_LEAVES;

/// All rows start in leaf 0. Split `k` keeps those of its leaf that pass its rule, and moves the others to
/// the new leaf `k + 1`. So a tree needs no pointers, and is applied to many rows at once, split by split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub splits: Vec<Split>,
    /// One more than the splits.
    pub leaves: Vec<Leaf>,
    /// `None` in a file of version 1.
    #[serde(default)]
    pub growth: Option<Growth>,
}

/// What was seen while a tree grew. No forecast depends on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    /// The root mean square of the gradients before this tree: under squared loss, the training RMSE.
    pub gradient: f64,
    /// Each split's gain in G²/(H+λ), over the square of `gradient`, which keeps it finite in any unit.
    pub gains: Vec<f32>,
    /// The bagged rows of each leaf.
    pub rows: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub leaf: usize,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub feature: usize,
    /// Whether a missing value passes.
    pub missing_passes: bool,
    /// Which other values pass.
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// Those below this one.
    Below(f64),
    /// The categories whose bit is set, 64 to an element, from the lowest bit up.
    Among(Vec<u64>),
}

/// What a leaf does to a forecast, with the learning rate applied, in the target's units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaf {
    /// The mean of the step.
    pub step: f64,
    /// Its standard deviation.
    pub spread: f64,
}

impl Test {
    pub fn among(categories: impl Iterator<Item = usize>) -> Self {
        let mut bits = Vec::new();
        for category in categories {
            bits.resize(bits.len().max(category / 64 + 1), 0);
            bits[category / 64] |= 1 << (category % 64);
        }
        Self::Among(bits)
    }

    /// Whether the `set` of a [`Test::Among`] has this category.
    #[inline(always)]
    pub fn holds(set: &[u64], category: f64) -> bool {
        let category = category as usize;
        set.get(category / 64).is_some_and(|bits| bits >> (category % 64) & 1 == 1)
    }
}

impl Rule {
    /// Whether each of a categorical feature's `bins` passes. The first is for missing values.
    pub fn by_bin(&self, bins: usize) -> impl Iterator<Item = bool> {
        [f64::NAN].into_iter().chain((0..).map(f64::from)).take(bins).map(|value| self.passes(value))
    }

    /// The one bin that passes, if it is a category's or that of missing ones.
    pub fn only_bin(&self) -> Option<usize> {
        let Test::Among(set) = &self.test else { return None };
        match (set.iter().map(|bits| bits.count_ones()).sum(), self.missing_passes) {
            (0u32, true) => Some(0),
            (1, false) => set
                .iter()
                .position(|&bits| bits != 0)
                .map(|at| 64 * at + set[at].trailing_zeros() as usize + 1),
            _ => None,
        }
    }

    /// Whether one value passes.
    #[inline(always)]
    pub fn passes(&self, value: f64) -> bool {
        match &self.test {
            _ if value.is_nan() => self.missing_passes,
            Test::Below(threshold) => value < *threshold,
            Test::Among(set) => Test::holds(set, value),
        }
    }
}

impl Tree {
    /// What its splits gained in all, against the gradients' mean square. On noise, that hardly grows with the rows.
    pub fn gain(&self) -> f64 {
        self.growth.iter().flat_map(|growth| &growth.gains).copied().map(f64::from).sum()
    }

    /// Makes it count for `share` in an average of models. Their variances and gains are then averaged too.
    pub fn scale(&mut self, share: f64) {
        for leaf in &mut self.leaves {
            *leaf = Leaf { step: leaf.step * share, spread: leaf.spread * share.sqrt() };
        }
        self.growth.iter_mut().flat_map(|growth| &mut growth.gains).for_each(|gain| *gain *= share as f32);
    }

    pub fn longest_step(&self) -> f64 {
        self.leaves.iter().map(|leaf| leaf.step.abs()).fold(0.0, f64::max)
    }

    /// Whether it can be applied to rows of `features` features.
    pub fn is_sound(&self, features: usize) -> bool {
        self.leaves.len() == self.splits.len() + 1
            && self.leaves.len() <= MAX_LEAVES
            && (self.splits.iter().enumerate())
                .all(|(index, split)| split.leaf <= index && split.rule.feature < features)
            && self.growth.as_ref().is_none_or(|growth| {
                (growth.gains.len(), growth.rows.len()) == (self.splits.len(), self.leaves.len())
            })
            && self.leaves.iter().all(|leaf| leaf.step.is_finite() && leaf.spread.is_finite())
    }
}
