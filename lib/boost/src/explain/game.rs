//! The Shapley values of one tree, for many rows side by side.
//!
//! In TreeSHAP's game (Lundberg et al., 2020) a row follows the splits on the features that are known, and at any other
//! goes both ways, as the training rows did. For one leaf, let `z` be the share of those rows that passed all its splits
//! on a feature, and `o` be 1 if the row passes them too, or else 0. With `f = z + (o − z)·t`, that feature's value is
//!
//! ```text
//! step · ∫ (o − z) / f · Π f dt,   from t = 0 to 1, with the product over all features on the path.
//! ```
//!
//! That is a polynomial, so a few points of [quadrature](super::quadrature) give it exactly. At each point one pass down
//! the splits makes the products, and one pass up sums them, as in Linear TreeSHAP (Yu et al., 2022). A row only picks
//! among numbers that are the same for all, so there is no branch and no division.

use super::quadrature;
use crate::Schema;
use crate::inspect::{Node, Nodes};
use crate::model::Tree;

pub const LANES: usize = 16;
pub type Lanes = [f64; LANES];
/// All bits of a lane are set, or none.
pub type Mask = [i64; LANES];

/// A split, and one of its sides: 0 for the rows that pass.
type Edge = (usize, usize);

struct Fork {
    leaf: usize,
    player: usize,
    /// The nearest edge above it on the same feature.
    earlier: Option<Edge>,
    /// The part of its training rows that took each side.
    shares: [f64; 2],
}

/// What one side of a split does at one point, to a row that has passed all earlier splits on its feature.
#[derive(Clone, Copy)]
struct Factors {
    /// The factor of the product, if the row takes this side and if it takes the other.
    products: [f64; 2],
    /// What `(o − z) / f` gains in the same cases, times the point's weight.
    gains: [f64; 2],
}

/// One tree's game, and the room to play it. It is [set up](Game::set_up) again for each tree.
#[derive(Default)]
pub struct Game {
    /// The features that the tree tests.
    pub players: Vec<usize>,
    /// Each one's values, after [`Game::play`].
    pub values: Vec<Lanes>,
    forks: Vec<Fork>,
    /// [points, splits]
    factors: Vec<[Factors; 2]>,
    /// The points and their weights, by their count.
    rules: Vec<Vec<(f64, f64)>>,
    /// For each edge, the rows that pass it and all above it on its feature.
    follows: Vec<[Mask; 2]>,
    /// For each leaf.
    products: Vec<Lanes>,
}

/// The part of a split's training rows that took each side. One that none reached divides evenly.
fn shares(nodes: &Nodes, split: usize) -> [f64; 2] {
    let rows = nodes.children[split].map(|child| nodes.rows(child).unwrap_or(0) as f64);
    if rows == [0.0; 2] { [0.5; 2] } else { rows.map(|own| own / (rows[0] + rows[1])) }
}

/// A tree's step when no feature is known.
pub fn expected_step(tree: &Tree) -> f64 {
    let nodes = Nodes::of(tree);
    let total = nodes.rows(nodes.root()).unwrap_or(0).max(1) as f64;
    let share = |leaf| {
        if tree.splits.is_empty() { 1.0 } else { nodes.rows(Node::Leaf(leaf)).unwrap_or(0) as f64 / total }
    };
    tree.leaves.iter().enumerate().map(|(leaf, own)| own.step * share(leaf)).sum()
}

impl Game {
    /// Inputs that are derived from one feature of `schema` are one player.
    pub fn set_up(&mut self, tree: &Tree, schema: &Schema) {
        let nodes = Nodes::of(tree);
        self.players.clear();
        self.players.extend(tree.splits.iter().map(|split| schema.feature_behind(split.rule.feature)));
        self.players.sort_unstable();
        self.players.dedup();
        self.forks.clear();
        // For each leaf the edge into it; for each split the edge above it, its players so far, and its `z`.
        let mut edges = vec![None::<Edge>; tree.leaves.len()];
        let (mut parents, mut depths, mut covers) = (Vec::new(), Vec::<usize>::new(), Vec::<f64>::new());
        for (index, split) in tree.splits.iter().enumerate() {
            let feature = schema.feature_behind(split.rule.feature);
            let (player, parent) =
                (self.players.partition_point(|&other| other < feature), edges[split.leaf]);
            let earlier = std::iter::successors(parent, |&(above, _)| parents[above])
                .find(|&(above, _)| self.forks[above].player == player);
            depths.push(parent.map_or(0, |(above, _)| depths[above]) + usize::from(earlier.is_none()));
            covers.push(earlier.map_or(1.0, |(above, side)| covers[above] * self.forks[above].shares[side]));
            parents.push(parent);
            (edges[split.leaf], edges[index + 1]) = (Some((index, 0)), Some((index, 1)));
            self.forks.push(Fork { leaf: split.leaf, player, earlier, shares: shares(&nodes, index) });
        }

        let count = depths.into_iter().max().unwrap_or(0).div_ceil(2);
        self.rules.resize(self.rules.len().max(count + 1), Vec::new());
        if self.rules[count].len() != count {
            self.rules[count] = quadrature::points(count);
        }
        self.factors.clear();
        for &(t, weight) in &self.rules[count] {
            let lost_gain = -(1.0 - t).recip();
            self.factors.extend(self.forks.iter().zip(&covers).map(|(fork, &z)| {
                let per_before = (z + (1.0 - z) * t).recip();
                let gain_before = (1.0 - z) * per_before;
                fork.shares.map(|share| {
                    let (z, after) = (z * share, z * share + (1.0 - z * share) * t);
                    Factors {
                        products: [after * per_before, z * (1.0 - t) * per_before],
                        gains: [(1.0 - z) / after, lost_gain].map(|gain| weight * (gain - gain_before)),
                    }
                })
            }));
        }
        self.follows.resize(tree.splits.len(), [[0; LANES]; 2]);
        self.products.resize(tree.leaves.len(), [0.0; LANES]);
        self.values.resize(self.players.len(), [0.0; LANES]);
    }

    /// Finds the values of some rows. `passes` says which of them pass a split's rule.
    #[inline(always)]
    pub fn play(&mut self, tree: &Tree, passes: impl Fn(usize) -> Mask) {
        let Self { forks, factors, follows, products, values, .. } = self;
        for (split, fork) in forks.iter().enumerate() {
            let before = fork.earlier.map_or([-1; LANES], |(above, side)| follows[above][side]);
            let passes = passes(split);
            follows[split] = [lanes(|at| before[at] & passes[at]), lanes(|at| before[at] & !passes[at])];
        }
        values.fill([0.0; LANES]);
        for factors in factors.chunks(forks.len().max(1)) {
            let splits = || forks.iter().zip(factors).zip(follows.iter()).enumerate();
            products[0] = [1.0; LANES];
            for (split, ((fork, [left, right]), [is_left, is_right])) in splits() {
                // A row that has left the feature's path above goes on as the training rows did.
                let above = products[fork.leaf];
                let side = |factors: &Factors, own: &Mask, other: &Mask, share: f64| -> Lanes {
                    let [kept, lost] = factors.products;
                    lanes(|at| above[at] * pick(own[at], kept, pick(other[at], lost, share)))
                };
                products[fork.leaf] = side(left, is_left, is_right, fork.shares[0]);
                products[split + 1] = side(right, is_right, is_left, fork.shares[1]);
            }
            for (product, leaf) in products.iter_mut().zip(&tree.leaves) {
                *product = lanes(|at| product[at] * leaf.step);
            }
            for (split, ((fork, [left, right]), [is_left, is_right])) in splits().rev() {
                let (passing, failing, sum) = (products[fork.leaf], products[split + 1], values[fork.player]);
                values[fork.player] = lanes(|at| {
                    let if_left = passing[at] * left.gains[0] + failing[at] * right.gains[1];
                    let if_right = passing[at] * left.gains[1] + failing[at] * right.gains[0];
                    sum[at]
                        + f64::from_bits(
                            if_left.to_bits() & is_left[at] as u64 | if_right.to_bits() & is_right[at] as u64,
                        )
                });
                products[fork.leaf] = lanes(|at| passing[at] + failing[at]);
            }
        }
    }
}

#[inline(always)]
pub fn lanes<T: Copy + Default>(of: impl Fn(usize) -> T) -> [T; LANES] {
    let mut lanes = [T::default(); LANES];
    for (at, lane) in lanes.iter_mut().enumerate() {
        *lane = of(at);
    }
    lanes
}

#[inline(always)]
fn pick(mask: i64, if_set: f64, otherwise: f64) -> f64 {
    f64::from_bits(otherwise.to_bits() ^ (otherwise.to_bits() ^ if_set.to_bits()) & mask as u64)
}
