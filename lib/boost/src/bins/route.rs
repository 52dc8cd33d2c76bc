//! Applies trees to the rows of a binned table whose edges hold their thresholds.
//!
//! Each row of a word has a lane with its leaf, and a split moves all of its leaf's at once. Many trees pass over a few
//! words before the next, so the codes come from memory only once.

use muster_cpu::{Simd, dispatch};
use rayon::prelude::*;

use super::{BinnedTable, Code, Codes, PANEL_WIDTH, Panel};
use crate::model::{Leaf, Recursion, Split, Tree};
use crate::simd::{WORD, positions, rows_where};

const BLOCK_ROWS: usize = 16 * WORD;

/// A split in terms of one column's codes.
struct Move<'a> {
    leaf: usize,
    panel: &'a Panel,
    column: usize,
    passing: Passing,
}

enum Passing {
    /// The codes from one to the other.
    Within(usize, usize),
    ByCode(Vec<bool>),
}

impl BinnedTable {
    /// Adds the steps of `trees` to each row's sum.
    pub fn add_steps<'t>(&self, trees: impl IntoIterator<Item = &'t Tree>, sums: &mut [f64], simd: Simd) {
        self.apply(trees, sums, simd, |sum, leaf| *sum += leaf.step);
    }

    /// The same for rounds of a tree for each of the `classes`. The rows' sums of each follow those of the last.
    pub fn add_rounds(&self, trees: &[Tree], classes: usize, sums: &mut [f64], simd: Simd) {
        for (class, sums) in sums.chunks_mut(self.rows().max(1)).enumerate() {
            self.add_steps(trees.iter().skip(class).step_by(classes), sums, simd);
        }
    }

    /// Adds the spreads of `trees` to each row's standard deviation.
    pub fn add_spreads(&self, trees: &[Tree], recursion: Recursion, sds: &mut [f64], simd: Simd) {
        self.apply(trees, sds, simd, |sd, leaf| *sd = recursion.after(*sd, leaf.spread));
    }

    /// Calls `change` with each row's value and its leaf in each tree.
    fn apply<'t>(
        &self,
        trees: impl IntoIterator<Item = &'t Tree>,
        values: &mut [f64],
        simd: Simd,
        change: impl Fn(&mut f64, &Leaf) + Sync,
    ) {
        let moves = |tree: &Tree| Vec::from_iter(tree.splits.iter().map(|split| self.move_of(split)));
        let trees = Vec::from_iter(trees.into_iter().map(|tree| (moves(tree), &tree.leaves[..])));
        values.par_chunks_mut(BLOCK_ROWS).enumerate().for_each(|(block, values)| {
            dispatch!(simd, |_| for (moves, leaves) in &trees {
                for (word, values) in (block * BLOCK_ROWS / WORD..).zip(values.chunks_mut(WORD)) {
                    if leaves.len() <= u8::BINS {
                        let reached = values.iter_mut().zip(route::<u8>(moves, word));
                        reached.for_each(|(value, leaf)| change(value, &leaves[usize::from(leaf)]));
                    } else {
                        let reached = values.iter_mut().zip(route::<u16>(moves, word));
                        reached.for_each(|(value, leaf)| change(value, &leaves[usize::from(leaf)]));
                    }
                }
            })
        });
    }

    fn move_of(&self, Split { leaf, rule }: &Split) -> Move<'_> {
        let edges = &self.edges[rule.feature];
        let passing = match edges.passing_bins(rule) {
            Some([low, high]) => Passing::Within(low, high),
            None => Passing::ByCode(rule.by_bin(edges.bins()).collect()),
        };
        Move {
            leaf: *leaf,
            panel: &self.panels[rule.feature / PANEL_WIDTH],
            column: rule.feature % PANEL_WIDTH,
            passing,
        }
    }
}

/// The leaf that each row of a word reaches.
#[inline(always)]
fn route<L: Code>(moves: &[Move], word: usize) -> [L; WORD] {
    let mut reached = [L::of(0); WORD];
    for (new_leaf, step) in (1..).zip(moves) {
        reached = match step.panel {
            Panel::Narrow(codes) => step.make(codes, word, L::of(new_leaf), reached),
            Panel::Wide(codes) => step.make(codes, word, L::of(new_leaf), reached),
        };
    }
    reached
}

impl Move<'_> {
    #[inline(always)]
    fn make<C: Code, L: Code>(
        &self,
        codes: &Codes<C>,
        word: usize,
        new_leaf: L,
        mut reached: [L; WORD],
    ) -> [L; WORD] {
        let (codes, leaf) = (codes.column(self.column)(word), L::of(self.leaf));
        match self.passing {
            Passing::Within(low, high) => {
                let (low, high) = (C::of(low), C::of(high));
                for (own, &code) in reached.iter_mut().zip(codes) {
                    *own = if (*own == leaf) & ((code < low) | (code > high)) { new_leaf } else { *own };
                }
            }
            Passing::ByCode(ref passes) => {
                for row in positions(rows_where(&reached, |own| own == leaf)) {
                    reached[row] = if passes.get(codes[row].into()) == Some(&true) { leaf } else { new_leaf };
                }
            }
        }
        reached
    }
}
