//! All the work of a tree that touches rows, divided among threads.
//!
//! Threads divide a rank's rows as ranks divide the table: each has its own partition and its own histogram,
//! so one hand-over to them covers a whole split. This is also all that another device would have to do.

use rayon::prelude::*;

use super::Sample;
use super::gradients::Gradients;
use super::moments::{self, Squares};
use super::partition::Partition;
use crate::bins::BinnedTable;
use crate::exact::PASS_ROWS;
use crate::model::Split;
use crate::simd::{Simd, WORD, dispatch};

/// The fewest rows that are worth a thread and a histogram of their own.
const FEWEST_ROWS: usize = 1 << 13;
/// With this many panels for each thread, threads divide the panels and not the rows.
const PANELS_PER_THREAD: usize = 4;

pub struct Parts<'a> {
    table: &'a BinnedTable,
    simd: Simd,
    /// The rows of each part but the last.
    length: usize,
    partitions: Vec<Partition>,
    histograms: Vec<Vec<i64>>,
}

impl<'a> Parts<'a> {
    pub fn new(table: &'a BinnedTable, simd: Simd) -> Self {
        let (rows, threads) = (table.rows(), rayon::current_num_threads());
        let count = if table.panels.len() >= PANELS_PER_THREAD * threads {
            1
        } else {
            (rows / FEWEST_ROWS).clamp(1, threads)
        };
        let length = table.words().div_ceil(count).max(1) * WORD;
        let partitions: Vec<_> = (0..rows.max(1))
            .step_by(length)
            .map(|start| Partition::new(start..rows.min(start + length)))
            .collect();
        Self { table, simd, length, histograms: vec![Vec::new(); partitions.len()], partitions }
    }

    /// Puts all rows in leaf 0.
    pub fn reset(&mut self) {
        self.partitions.par_iter_mut().for_each(Partition::reset);
    }

    pub fn split(&mut self, split: &Split) {
        self.partitions.par_iter_mut().for_each(|partition| partition.split(self.table, split, self.simd));
    }

    /// Makes `split`, if there is one, and then writes this rank's histogram of `leaf`.
    pub fn split_and_sum<const LANES: usize>(
        &mut self,
        sample: Sample,
        split: Option<&Split>,
        leaf: usize,
        out: &mut Vec<i64>,
    ) {
        let (table, simd) = (self.table, self.simd);
        (&mut self.partitions, &mut self.histograms).into_par_iter().for_each(|(partition, histogram)| {
            if let Some(split) = split {
                partition.split(table, split, simd);
            }
            histogram.resize(sample.layout.bins() * LANES, 0);
            let rows = partition.list(leaf, sample.bag, simd);
            sample.layout.build(table, sample.gradients.cells::<LANES>(), rows, histogram.as_chunks_mut().0);
        });
        std::mem::swap(out, &mut self.histograms[0]);
        let others = &self.histograms[1..];
        let piece = (PASS_ROWS / self.histograms.len()).max(WORD);
        out.par_chunks_mut(piece).enumerate().for_each(|(index, sums)| {
            for other in others {
                dispatch!(simd, |_| sums
                    .iter_mut()
                    .zip(&other[index * piece..])
                    .for_each(|(sum, other)| *sum += other));
            }
        });
    }

    /// Ends a tree's splits, with the tree's leaf for each group of rows. The methods below need it.
    pub fn label(&mut self, leaves: &[u16]) {
        self.partitions.par_iter_mut().for_each(|partition| partition.label(leaves, self.simd));
    }

    /// This rank's squares of each leaf.
    pub fn squares<const LANES: usize>(&self, gradients: &Gradients, leaves: usize) -> Vec<Squares> {
        let zeros = || vec![Squares::default(); leaves];
        let of_part = |(partition, cells): (&Partition, &[[i64; LANES]])| {
            let mut squares = zeros();
            dispatch!(self.simd, |_| moments::add_squares(
                &gradients.packing,
                cells,
                partition.labels(),
                &mut squares
            ));
            squares
        };
        let add = |mut sums: Vec<Squares>, more: Vec<Squares>| {
            sums.as_flattened_mut().iter_mut().zip(more.as_flattened()).for_each(|(sum, more)| *sum += more);
            sums
        };
        self.partitions
            .par_iter()
            .zip(gradients.cells().par_chunks(self.length))
            .map(of_part)
            .reduce(zeros, add)
    }

    /// The leaf of each of this rank's rows.
    pub fn labels(&self) -> impl Iterator<Item = u16> {
        self.partitions.iter().flat_map(|partition| partition.labels().iter().copied())
    }

    /// This rank's sums of the rows' `terms` in each leaf.
    pub fn sums<const N: usize>(
        &self,
        leaves: usize,
        terms: impl Fn(usize) -> [i128; N] + Sync,
    ) -> Vec<[i128; N]> {
        let add = |sums: &mut [i128], terms: &[i128]| {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term)
        };
        let of_part = |(part, partition): (usize, &Partition)| {
            let mut sums = vec![[0; N]; leaves];
            (part * self.length..)
                .zip(partition.labels())
                .for_each(|(row, &leaf)| add(&mut sums[usize::from(leaf)], &terms(row)));
            sums
        };
        let merge = |mut sums: Vec<[i128; N]>, more: Vec<[i128; N]>| {
            add(sums.as_flattened_mut(), more.as_flattened());
            sums
        };
        self.partitions.par_iter().enumerate().map(of_part).reduce(|| vec![[0; N]; leaves], merge)
    }

    /// Calls `change` with each row's value and its leaf.
    pub fn update<T: Send>(&self, values: &mut [T], change: impl Fn(&mut T, usize) + Sync) {
        values.par_chunks_mut(self.length).zip(&self.partitions).for_each(|(values, partition)| {
            values.iter_mut().zip(partition.labels()).for_each(|(value, &leaf)| change(value, leaf.into()));
        });
    }
}
