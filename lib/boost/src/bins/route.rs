//! Applies trees to the rows of a binned table whose edges hold their thresholds.
//!
//! Each row has a lane with its leaf, and a split moves all of its leaf's at once. Many trees pass over a few
//! rows before the next, so the codes come from memory only once.

use muster_cpu::{Simd, dispatch};
use rayon::prelude::*;

use super::{BinnedTable, Code, PANEL_WIDTH, Panel};
use crate::model::{Leaf, Recursion, Split, Tree};
use crate::simd::{WORD, positions, rows_where};

/// The rows that take a split together, and those that take all trees before the next do.
const RUN_ROWS: usize = 4 * WORD;
const BLOCK_ROWS: usize = 4 * RUN_ROWS;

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
                for (first_row, values) in
                    (block * BLOCK_ROWS..).step_by(RUN_ROWS).zip(values.chunks_mut(RUN_ROWS))
                {
                    if leaves.len() <= u8::BINS {
                        route::<u8>(moves, first_row, values, |value, leaf| change(value, &leaves[leaf]));
                    } else {
                        route::<u16>(moves, first_row, values, |value, leaf| change(value, &leaves[leaf]));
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

/// Calls `change` with each of the `values` of a run of rows, and the leaf that its row reaches.
#[inline(always)]
fn route<L: Code>(moves: &[Move], first_row: usize, values: &mut [f64], change: impl Fn(&mut f64, usize)) {
    let mut reached = [L::of(0); RUN_ROWS];
    for (new_leaf, step) in (1..).map(L::of).zip(moves) {
        match step.panel {
            Panel::Narrow(codes) => step.make(codes.run(step.column, first_row), new_leaf, &mut reached),
            Panel::Wide(codes) => step.make(codes.run(step.column, first_row), new_leaf, &mut reached),
        }
    }
    values.iter_mut().zip(&reached).for_each(|(value, &leaf)| change(value, leaf.into()));
}

impl Move<'_> {
    #[inline(always)]
    fn make<C: Code, L: Code>(&self, codes: &[C; RUN_ROWS], new_leaf: L, reached: &mut [L; RUN_ROWS]) {
        let leaf = L::of(self.leaf);
        match self.passing {
            Passing::Within(low, high) => {
                let (low, high) = (C::of(low), C::of(high));
                for (own, &code) in reached.iter_mut().zip(codes) {
                    let moves = (*own == leaf) & ((code < low) | (code > high));
                    *own = std::hint::select_unpredictable(moves, new_leaf, *own);
                }
            }
            Passing::ByCode(ref passes) => {
                for (reached, codes) in
                    reached.as_chunks_mut::<WORD>().0.iter_mut().zip(codes.as_chunks::<WORD>().0)
                {
                    for row in positions(rows_where(reached, |own| own == leaf)) {
                        reached[row] =
                            if passes.get(codes[row].into()) == Some(&true) { leaf } else { new_leaf };
                    }
                }
            }
        }
    }
}
