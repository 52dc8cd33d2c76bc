//! The rows' sums for each of many classes. They stay on the host, which lends a tree the probabilities of its class.

use crate::model::{Tree, softmax};
use crate::{BinnedTable, Simd};

pub struct ClassSums<'a> {
    table: &'a BinnedTable,
    simd: Simd,
    classes: usize,
    /// [classes, rows]
    sums: Vec<f64>,
    /// The same shape, as they were before this round of trees.
    probabilities: Vec<f64>,
}

impl<'a> ClassSums<'a> {
    pub fn new(table: &'a BinnedTable, starts: &[f64], simd: Simd) -> Self {
        let sums = Vec::from_iter(starts.iter().flat_map(|&start| std::iter::repeat_n(start, table.rows())));
        Self { table, simd, classes: starts.len(), sums, probabilities: Vec::new() }
    }

    pub fn set(&mut self, sums: &[f64]) {
        self.sums.copy_from_slice(sums);
    }

    /// Each row's probability of `class`. The first class starts a round.
    pub fn probabilities(&mut self, class: usize) -> &[f64] {
        if class == 0 {
            self.probabilities.clone_from(&self.sums);
            softmax(&mut self.probabilities, self.classes);
        }
        &self.probabilities[class * self.table.rows()..][..self.table.rows()]
    }

    /// Adds a `tree` of one `class`, in whose leaves the rows have these runs of `labels`.
    pub fn add(&mut self, class: usize, tree: &Tree, labels: &[&[u16]]) {
        let mut sums = self.sums[class * self.table.rows()..].iter_mut();
        for run in labels {
            run.iter().zip(&mut sums).for_each(|(&leaf, sum)| *sum += tree.leaves[usize::from(leaf)].step);
        }
    }

    pub fn add_rounds(&mut self, trees: &[Tree]) {
        self.table.add_rounds(trees, self.classes, &mut self.sums, self.simd);
    }
}
