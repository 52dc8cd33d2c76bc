//! The importance of features by what their splits gained in training.

use serde::Serialize;

use super::nodes::{Node, Nodes};
use crate::Model;

/// One feature's part in the splits.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SplitRank {
    /// Its name.
    pub feature: String,
    /// The sum of its splits' gains, each times its node's share of the bagged rows.
    pub importance: f64,
    /// Its part of all features' importance.
    pub share: f64,
    /// How many splits test it, or what is derived from it.
    pub splits: usize,
}

/// PGBM's split importance, of the trees that give the mean.
#[derive(Clone, Debug, PartialEq)]
pub struct SplitImportance {
    /// The most important first.
    pub ranks: Vec<SplitRank>,
    /// Whether each importance is only the number of splits, since some tree records no gains.
    pub is_count: bool,
}

impl Model {
    /// Ranks all its features by their splits.
    pub fn split_importance(&self) -> SplitImportance {
        let mut importance = self.split_importance_in_order();
        importance.ranks.sort_by(|one, other| other.share.total_cmp(&one.share));
        importance
    }

    /// Each feature's [share](SplitRank::share), in the schema's order.
    pub(crate) fn split_shares(&self) -> Vec<f64> {
        self.split_importance_in_order().ranks.iter().map(|rank| rank.share).collect()
    }

    fn split_importance_in_order(&self) -> SplitImportance {
        let growths = || self.trees.iter().flat_map(|tree| &tree.growth);
        let is_count = growths().count() < self.trees.len();
        // Gains are summed in its square, so that the order and the shares hold in any unit.
        let unit = if is_count {
            1.0
        } else {
            growths().map(|growth| growth.gradient).fold(f64::MIN_POSITIVE, f64::max)
        };
        let mut sums = vec![(0.0, 0); self.schema.features.len()];
        for tree in &self.trees {
            let nodes = Nodes::of(tree);
            let rows = |node| nodes.rows(node).unwrap_or(0) as f64;
            for (index, split) in tree.splits.iter().enumerate() {
                let gain = tree.growth.as_ref().filter(|_| !is_count).map_or(1.0, |growth| {
                    let share = rows(Node::Split(index)) / rows(nodes.root()).max(1.0);
                    f64::from(growth.gains[index].min(f32::MAX)) * (growth.gradient / unit).powi(2) * share
                });
                let (gains, splits) = &mut sums[self.schema.feature_behind(split.rule.feature)];
                (*gains, *splits) = (*gains + gain, *splits + 1);
            }
        }
        let total = sums.iter().map(|(gains, _)| gains).sum::<f64>().max(f64::MIN_POSITIVE);
        let ranks: Vec<SplitRank> = (self.schema.features.iter().zip(sums))
            .map(|(feature, (gains, splits))| SplitRank {
                feature: feature.name.clone(),
                importance: (gains * unit * unit).min(f64::MAX),
                share: gains / total,
                splits,
            })
            .collect();
        SplitImportance { ranks, is_count }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::samples;

    fn ranks(model: &Model) -> Vec<(String, f64)> {
        model.split_importance().ranks.into_iter().map(|rank| (rank.feature, rank.importance)).collect()
    }

    #[test]
    fn a_gain_counts_by_its_nodes_share_of_the_rows() {
        let mut model = samples::small();
        // The gradient is 2, and the second split sees 4 of 10 rows.
        assert_eq!(ranks(&model), [("colour".into(), 4.0 * 5.0 * 0.4), ("size".into(), 4.0 * 1.5)]);

        model.trees[0].growth.as_mut().unwrap().gradient = 1e300;
        let first = &model.split_importance().ranks[0];
        assert_eq!((first.importance, first.share), (f64::MAX, 2.0 / 3.5));

        model.trees[0].growth = None;
        assert_eq!(ranks(&model), [("size".into(), 1.0), ("colour".into(), 1.0)]);
    }
}
