//! Monotone constraints. A split on such a feature puts a bound between its sides, which all their leaves keep.
//!
//! PGBM bounds each side by the other's value, so the two ranges overlap and later splits can cross.

use crate::model::{Rule, Test, Tree};

/// The least and the greatest step of a leaf.
#[derive(Clone, Copy, Debug)]
pub struct Bounds(f64, f64);

impl Bounds {
    pub const NONE: Self = Self(f64::NEG_INFINITY, f64::INFINITY);

    pub fn ends(self) -> [f64; 2] {
        [self.0, self.1]
    }

    #[inline(always)]
    pub fn clamp(self, value: f64) -> f64 {
        value.max(self.0).min(self.1)
    }

    /// Those of the side that passes a rule of this `direction`, and of the side that fails it.
    pub fn divide(self, direction: i8, middle: f64) -> [Self; 2] {
        let (lower, upper) = (Self(self.0, self.clamp(middle)), Self(self.clamp(middle), self.1));
        match direction {
            0 => [self; 2],
            1.. => [lower, upper],
            _ => [upper, lower],
        }
    }
}

/// Which way the steps must go from the rows that pass `rule` to those that fail it.
pub fn direction(rule: &Rule, directions: &[i8]) -> i8 {
    match rule.test {
        Test::Below(threshold) if threshold > f64::NEG_INFINITY => {
            directions.get(rule.feature).copied().unwrap_or(0)
        }
        _ => 0,
    }
}

/// The steps of the leaves below a node.
#[derive(Clone, Copy)]
struct Steps {
    range: Bounds,
    mean: f64,
    rows: f64,
}

/// Moves a tree's steps until it keeps to `directions`, and says whether any had to move. This is the guarantee:
/// the bounds during growth only steer the search, as a loss may still change the steps afterwards.
pub fn enforce(tree: &mut Tree, directions: &[i8]) -> bool {
    let rows = |leaf: usize| tree.growth.as_ref().map_or(1, |growth| growth.rows[leaf].max(1)) as f64;
    let of_leaf = |(at, leaf): (usize, &crate::model::Leaf)| Steps {
        range: Bounds(leaf.step, leaf.step),
        mean: leaf.step,
        rows: rows(at),
    };
    let mut nodes = Vec::from_iter(tree.leaves.iter().enumerate().map(of_leaf));
    let mut middles = vec![0.0; tree.splits.len()];
    for (at, split) in tree.splits.iter().enumerate().rev() {
        let (passing, failing) = (nodes[split.leaf], nodes[at + 1]);
        let (lower, upper) =
            if direction(&split.rule, directions) < 0 { (failing, passing) } else { (passing, failing) };
        // Between the two sides' nearest steps if they are apart, and else where they overlap.
        let (one, other) = (lower.range.1, upper.range.0);
        middles[at] = Bounds(one.min(other), one.max(other)).clamp(lower.mean.midpoint(upper.mean));
        let rows = passing.rows + failing.rows;
        let range = Bounds(lower.range.0.min(upper.range.0), lower.range.1.max(upper.range.1));
        nodes[split.leaf] =
            Steps { range, mean: passing.mean + (failing.mean - passing.mean) * (failing.rows / rows), rows };
    }
    let mut bounds = vec![Bounds::NONE];
    for (split, middle) in tree.splits.iter().zip(middles) {
        let [passing, failing] = bounds[split.leaf].divide(direction(&split.rule, directions), middle);
        bounds[split.leaf] = passing;
        bounds.push(failing);
    }
    let mut has_moved = false;
    for (leaf, bounds) in tree.leaves.iter_mut().zip(bounds) {
        has_moved |= bounds.clamp(leaf.step) != leaf.step;
        leaf.step = bounds.clamp(leaf.step);
    }
    has_moved
}
