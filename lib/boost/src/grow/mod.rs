//! Grows one tree, best split first.
//!
//! All ranks hold the same summed histograms, so they make the same choices without talking about them.
//! Only the smaller side of a split is summed from its rows; the other is its parent less that.

mod gradients;
mod histogram;
mod moments;
pub mod monotone;
mod partition;
mod parts;
mod split;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

pub use gradients::Gradients;
pub use histogram::Layout;
pub use moments::Spread;

use crate::Settings;
use crate::bins::BinnedTable;
use crate::exact::{self, PASS_ROWS};
use crate::model::{Growth, Split, Tree};
use crate::simd::{Simd, dispatch};
use gradients::{Packing, Sums, with_lanes};
use monotone::Bounds;
use parts::Parts;
use split::{Candidate, Search};

/// What a tree is grown from.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub gradients: &'a Gradients,
    /// A bit for each row that the tree sees.
    pub bag: &'a [u64],
    /// The features that it sees.
    pub layout: &'a Layout,
}

struct OpenLeaf {
    sums: Sums,
    /// Empty once nothing needs it.
    histogram: Vec<i64>,
    best: Option<Candidate>,
    bounds: Bounds,
}

pub struct Grower<'a> {
    table: &'a BinnedTable,
    settings: &'a Settings,
    simd: Simd,
    collective: &'a dyn Collective,
    parts: Parts<'a>,
    /// The leaves of the tree that is growing, or that grew last.
    leaves: Vec<OpenLeaf>,
    /// The next tree's root histogram, if it could be worked out from the last tree's leaves.
    next_root: Option<Vec<i64>>,
    spare_histograms: Vec<Vec<i64>>,
}

impl<'a> Grower<'a> {
    pub fn new(
        table: &'a BinnedTable,
        settings: &'a Settings,
        simd: Simd,
        collective: &'a dyn Collective,
    ) -> Self {
        let parts = Parts::new(table, simd);
        Self {
            table,
            settings,
            simd,
            collective,
            parts,
            leaves: Vec::new(),
            next_root: None,
            spare_histograms: Vec::new(),
        }
    }

    /// Grows a tree. `will_shift` says that [`Grower::shift`] may follow, for a next tree on the same sample.
    pub fn grow(&mut self, sample: Sample, will_shift: bool) -> Tree {
        // A root from the leaves costs a pass over their bins, where one from the rows costs a pass over those.
        let cells = self.table.total_rows / self.collective.size() as u64 * sample.layout.slots.len() as u64;
        let keeps_histograms = will_shift && cells > (self.settings.max_leaves * sample.layout.bins()) as u64;
        with_lanes!(sample.gradients.packing, |LANES| self.grow_in_lanes::<LANES>(sample, keeps_histograms))
    }

    fn grow_in_lanes<const LANES: usize>(&mut self, sample: Sample, keeps_histograms: bool) -> Tree {
        let packing = sample.gradients.packing;
        let search = Search::new(&self.table.edges, self.settings, packing, self.simd);
        self.clear();
        let histogram = self.next_root.take().unwrap_or_else(|| self.sum_leaf::<LANES>(sample, None, 0));
        let sums = packing.unpack(histogram.as_chunks::<LANES>().0[sample.layout.slots[0].bins.end - 1]);
        self.leaves.push(OpenLeaf { sums, histogram, best: None, bounds: Bounds::NONE });

        let mut splits = Vec::new();
        // Gains are positive, so their bits are in their order. Ties go to the oldest leaf.
        let mut queue = BinaryHeap::new();
        let mut unsearched = vec![0];
        while self.leaves.len() < self.settings.max_leaves {
            for index in unsearched.drain(..) {
                let leaf = &mut self.leaves[index];
                leaf.best =
                    search.best::<LANES>(sample.layout, leaf.histogram.as_chunks().0, leaf.sums, leaf.bounds);
                match &leaf.best {
                    Some(best) => queue.push((best.gain.to_bits(), Reverse(index))),
                    None if keeps_histograms => {}
                    None => self.recycle(index),
                }
            }
            let Some((_, Reverse(leaf))) = queue.pop() else { break };
            let Candidate { rule, passing, .. } =
                self.leaves[leaf].best.take().expect("a queued leaf has a split");
            let (split, failing) = (Split { leaf, rule }, self.leaves[leaf].sums - passing);
            unsearched.extend([leaf, self.leaves.len()]);
            let bounds = self.leaves[leaf].bounds;
            let middle = search.value(passing, bounds).midpoint(search.value(failing, bounds));
            let [below, above] =
                bounds.divide(monotone::direction(&split.rule, &self.settings.monotone), middle);
            (self.leaves[leaf].sums, self.leaves[leaf].bounds) = (passing, below);
            self.leaves.push(OpenLeaf { sums: failing, histogram: Vec::new(), best: None, bounds: above });

            let may_split_again = self.leaves.len() < self.settings.max_leaves
                && (search.has_rows_to_split(passing) || search.has_rows_to_split(failing));
            if may_split_again || keeps_histograms {
                self.split_with_histograms::<LANES>(sample, &split);
            } else {
                self.parts.split(&split);
                self.recycle(leaf);
            }
            splits.push(split);
        }

        if !keeps_histograms {
            (0..self.leaves.len()).for_each(|leaf| self.recycle(leaf));
        }
        self.parts.label();
        let sums = Vec::from_iter(self.leaves.iter().map(|leaf| leaf.sums));
        let squares = self.squares(sample.gradients, sums.len());
        let leaves = sums
            .iter()
            .zip(&squares)
            .map(|(&sums, &squares)| moments::leaf(sums, squares, &packing, self.settings));
        Tree {
            leaves: leaves.collect(),
            growth: Some(moments::growth(&splits, sums, &squares, &packing, self.settings)),
            splits,
        }
    }

    fn squares(&self, gradients: &Gradients, leaves: usize) -> Vec<moments::Squares> {
        let mut squares =
            with_lanes!(gradients.packing, |LANES| self.parts.squares::<LANES>(gradients, leaves));
        self.collective.sum_wide(squares.as_flattened_mut());
        squares
    }

    /// The sums over all ranks of the rows' `terms`, in each of the last tree's `leaves`.
    pub fn sums<const N: usize>(
        &self,
        leaves: usize,
        terms: impl Fn(usize) -> [i128; N] + Sync,
    ) -> Vec<[i128; N]> {
        let mut sums = self.parts.sums(leaves, terms);
        self.collective.sum_wide(sums.as_flattened_mut());
        sums
    }

    /// The last tree's leaf for each of this rank's rows.
    pub fn labels(&self) -> impl Iterator<Item = u16> {
        self.parts.labels()
    }

    /// What growing the tree that was just replayed would have recorded. Checkpoints of version 1 lack it.
    pub fn growth_of(&self, tree: &Tree, gradients: &Gradients) -> Growth {
        let packing = gradients.packing;
        let sums = self.sums(tree.leaves.len(), |row| {
            let Sums { rows, gradient, hessian } =
                with_lanes!(packing, |LANES| packing.unpack(gradients.cells::<LANES>()[row]));
            [rows, gradient, hessian].map(i128::from)
        });
        let sums = sums
            .into_iter()
            .map(|sums| sums.map(|sum| sum as i64))
            .map(|[rows, gradient, hessian]| Sums { rows, gradient, hessian });
        moments::growth(
            &tree.splits,
            sums.collect(),
            &self.squares(gradients, tree.leaves.len()),
            &packing,
            self.settings,
        )
    }

    /// Makes a split whose sums are in place, and turns its leaf's histogram into those of both sides.
    fn split_with_histograms<const LANES: usize>(&mut self, sample: Sample, split: &Split) {
        let (old, new) = (split.leaf, self.leaves.len() - 1);
        let (smaller, larger) =
            if self.leaves[old].sums.rows <= self.leaves[new].sums.rows { (old, new) } else { (new, old) };
        let summed = self.sum_leaf::<LANES>(sample, Some(split), smaller);
        let mut rest = std::mem::take(&mut self.leaves[old].histogram);
        rest.par_chunks_mut(PASS_ROWS).zip(summed.par_chunks(PASS_ROWS)).for_each(|(rest, summed)| {
            dispatch!(self.simd, |_| rest.iter_mut().zip(summed).for_each(|(rest, summed)| *rest -= summed));
        });
        self.leaves[smaller].histogram = summed;
        self.leaves[larger].histogram = rest;
    }

    /// The histogram of `leaf` over all ranks, once `split` is made.
    fn sum_leaf<const LANES: usize>(
        &mut self,
        sample: Sample,
        split: Option<&Split>,
        leaf: usize,
    ) -> Vec<i64> {
        let mut histogram = self.spare_histograms.pop().unwrap_or_default();
        self.parts.split_and_sum::<LANES>(sample, split, leaf, &mut histogram);
        self.collective.all_reduce(Reduction::Sum, &mut histogram);
        histogram
    }

    fn recycle(&mut self, leaf: usize) {
        let histogram = std::mem::take(&mut self.leaves[leaf].histogram);
        if !histogram.is_empty() {
            self.spare_histograms.push(histogram);
        }
    }

    fn clear(&mut self) {
        (0..self.leaves.len()).for_each(|leaf| self.recycle(leaf));
        self.leaves.clear();
        self.parts.reset();
    }

    /// Divides the rows as an earlier run's tree did, in place of growing it.
    pub fn replay(&mut self, tree: &Tree) {
        self.clear();
        tree.splits.iter().for_each(|split| self.parts.split(split));
        self.parts.label();
    }

    /// Adds the last tree's steps to the rows' predictions.
    pub fn step(&self, tree: &Tree, predictions: &mut [f64]) {
        let steps: Vec<f64> = tree.leaves.iter().map(|leaf| leaf.step).collect();
        self.parts.update(predictions, |prediction, leaf| *prediction += steps[leaf]);
    }

    /// Adds the last tree's steps to the gradients, which is all that they do under a hessian of 1.
    ///
    /// A bin of the root then gains each leaf's step times that leaf's count in the bin. So the next tree's
    /// largest histogram follows exactly from the last tree's, without a look at any row.
    pub fn shift(&mut self, tree: &Tree, gradients: &mut Gradients) {
        let packing = gradients.packing;
        let shifts: Vec<i64> = (tree.leaves.iter())
            .map(|leaf| packing.gradient_lane(exact::round(leaf.step * packing.gradient_scale)))
            .collect();
        with_lanes!(packing, |LANES| {
            self.parts.update(gradients.cells_mut::<LANES>(), |cell, leaf| cell[0] += shifts[leaf]);
            self.next_root = self.shifted_root::<LANES>(&packing, &shifts);
        });
    }

    fn shifted_root<const LANES: usize>(&mut self, packing: &Packing, shifts: &[i64]) -> Option<Vec<i64>> {
        let length = self.leaves.first().map(|leaf| leaf.histogram.len()).filter(|&length| length > 0)?;
        let mut root = self.spare_histograms.pop().unwrap_or_default();
        root.clear();
        root.resize(length, 0);
        let (leaves, simd) = (&self.leaves, self.simd);
        root.as_chunks_mut::<LANES>().0.par_chunks_mut(PASS_ROWS / 4).enumerate().for_each(
            |(chunk, root)| {
                for (leaf, &shift) in leaves.iter().zip(shifts) {
                    let bins = &leaf.histogram.as_chunks::<LANES>().0[chunk * PASS_ROWS / 4..];
                    dispatch!(simd, |_| {
                        for (sum, &bin) in root.iter_mut().zip(bins) {
                            *sum = std::array::from_fn(|lane| sum[lane] + bin[lane]);
                            sum[0] += shift * packing.unpack(bin).rows;
                        }
                    });
                }
            },
        );
        Some(root)
    }
}
