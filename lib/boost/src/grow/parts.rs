//! A rank's rows on the CPU, divided among threads.
//!
//! Threads divide a rank's rows as ranks divide the table: each has its own partition and its own histogram,
//! so one hand-over to them covers a whole split.

use muster_collective::Collective;
use muster_cpu::{Pages, Simd, dispatch};
use rayon::prelude::*;

use super::gradients::{self, Cells, with_lanes};
use super::moments::{self, Squares};
use super::partition::Partition;
use super::{Layout, OnHost, Packing, RowWork, Sizes};
use crate::bins::BinnedTable;
use crate::exact::PASS_ROWS;
use crate::model::{Split, Tree};
use crate::random::Stream;
use crate::simd::WORD;
use crate::{Derivatives, Error, LossOnRows};

/// The fewest rows that are worth a thread and a histogram of their own.
const FEWEST_ROWS: usize = 1 << 13;
/// With this many panels for each thread, threads divide the panels and not the rows.
const PANELS_PER_THREAD: usize = 4;

pub struct Parts<'a> {
    table: &'a BinnedTable,
    loss: &'a dyn LossOnRows,
    simd: Simd,
    predictions: Pages<f64>,
    gradients: Pages<f64>,
    hessians: Option<Pages<f64>>,
    bag: Vec<u64>,
    cells: Cells,
    /// The rows of each part but the last.
    length: usize,
    partitions: Vec<Partition>,
    histograms: Vec<Vec<i64>>,
}

impl<'a> Parts<'a> {
    pub fn new(
        table: &'a BinnedTable,
        loss: &'a dyn LossOnRows,
        counts: Option<Vec<u16>>,
        simd: Simd,
    ) -> Self {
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
        Self {
            table,
            loss,
            simd,
            predictions: Pages::zeroed(rows),
            gradients: Pages::zeroed(rows),
            hessians: (!loss.has_unit_hessian()).then(|| Pages::zeroed(rows)),
            bag: vec![u64::MAX; table.words()],
            cells: Cells::new(rows, counts),
            length,
            histograms: vec![Vec::new(); partitions.len()],
            partitions,
        }
    }

    fn sum_parts<const LANES: usize>(&mut self, split: Option<&Split>, group: usize, layout: &Layout) {
        let (table, simd, bag, cells) = (self.table, self.simd, &self.bag, self.cells.lanes::<LANES>());
        (&mut self.partitions, &mut self.histograms).into_par_iter().for_each(|(partition, histogram)| {
            if let Some(split) = split {
                partition.split(table, split, simd);
            }
            histogram.resize(layout.bins() * LANES, 0);
            layout.build(table, cells, partition.list(group, bag, simd), histogram.as_chunks_mut().0);
        });
    }

    fn squares_in_lanes<const LANES: usize>(&self, leaves: usize) -> Vec<Squares> {
        let (zeros, packing, simd) = (|| vec![Squares::default(); leaves], &self.cells.packing, self.simd);
        let of_part = |(partition, cells): (&Partition, &[[i64; LANES]])| {
            let mut squares = zeros();
            dispatch!(simd, |_| moments::add_squares(packing, cells, partition.labels(), &mut squares));
            squares
        };
        let add = |mut sums: Vec<Squares>, more: Vec<Squares>| {
            sums.as_flattened_mut().iter_mut().zip(more.as_flattened()).for_each(|(sum, more)| *sum += more);
            sums
        };
        self.partitions
            .par_iter()
            .zip(self.cells.lanes().par_chunks(self.length))
            .map(of_part)
            .reduce(zeros, add)
    }
}

/// Calls `change` with each row's value and its leaf. A part has `length` rows.
fn update<T: Send>(
    parts: &[Partition],
    length: usize,
    values: &mut [T],
    change: impl Fn(&mut T, usize) + Sync,
) {
    values.par_chunks_mut(length).zip(parts).for_each(|(values, partition)| {
        values.iter_mut().zip(partition.labels()).for_each(|(value, &leaf)| change(value, leaf.into()));
    });
}

impl RowWork for Parts<'_> {
    fn set_predictions(&mut self, predictions: &[f64]) {
        self.predictions.copy_from_slice(predictions);
    }

    fn add_trees(&mut self, trees: &[Tree]) {
        self.table.add_steps(trees, &mut self.predictions, self.simd);
    }

    fn draw_bag(&mut self, stream: Stream, fraction: f64) {
        let (first, simd) = (self.table.numbers.start, self.simd);
        self.bag.par_iter_mut().enumerate().with_min_len(PASS_ROWS / WORD).for_each(|(word, bag)| {
            let first = first + (word * WORD) as u64;
            *bag = dispatch!(simd, |_| (0..WORD as u64)
                .map(|row| u64::from(stream.chance(first + row, fraction)) << row)
                .sum());
        });
    }

    fn differentiate(
        &mut self,
        class: usize,
        collective: &dyn Collective,
    ) -> Result<(Sizes, Option<Sizes>), Error> {
        let hessians = self.hessians.as_deref_mut().unwrap_or_default();
        let out = Derivatives { class, gradients: &mut self.gradients, hessians };
        self.loss.differentiate(&self.predictions, collective, out)?;
        let sizes = |values| gradients::sizes(values, self.simd);
        Ok((sizes(&self.gradients), self.hessians.as_deref().map(sizes)))
    }

    fn pack(&mut self, packing: Packing) {
        self.cells.pack(packing, &self.gradients, self.hessians.as_deref(), &self.bag, self.simd);
    }

    fn reset(&mut self) {
        self.partitions.par_iter_mut().for_each(Partition::reset);
    }

    fn split(&mut self, split: &Split) {
        let (table, simd) = (self.table, self.simd);
        self.partitions.par_iter_mut().for_each(|partition| partition.split(table, split, simd));
    }

    fn split_and_sum(&mut self, split: Option<&Split>, group: usize, layout: &Layout, out: &mut Vec<i64>) {
        with_lanes!(self.cells.packing, |LANES| self.sum_parts::<LANES>(split, group, layout));
        std::mem::swap(out, &mut self.histograms[0]);
        let (others, simd) = (&self.histograms[1..], self.simd);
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

    fn label(&mut self, leaves: &[u16]) {
        let simd = self.simd;
        self.partitions.par_iter_mut().for_each(|partition| partition.label(leaves, simd));
    }

    fn totals(&mut self, leaves: usize, _: &Layout) -> Vec<i64> {
        with_lanes!(self.cells.packing, |LANES| {
            let mut totals = vec![[0; LANES]; leaves];
            for (partition, cells) in
                self.partitions.iter().zip(self.cells.lanes::<LANES>().chunks(self.length))
            {
                for (&leaf, cell) in partition.labels().iter().zip(cells) {
                    totals[usize::from(leaf)].iter_mut().zip(cell).for_each(|(total, lane)| *total += lane);
                }
            }
            totals.into_flattened()
        })
    }

    fn squares(&mut self, leaves: usize) -> Vec<Squares> {
        with_lanes!(self.cells.packing, |LANES| self.squares_in_lanes::<LANES>(leaves))
    }

    fn step(&mut self, steps: &[f64]) {
        update(&self.partitions, self.length, &mut self.predictions, |prediction, leaf| {
            *prediction += steps[leaf]
        });
    }

    fn shift(&mut self, shifts: &[i64]) {
        with_lanes!(self.cells.packing, |LANES| {
            let cells = self.cells.lanes_mut::<LANES>();
            update(&self.partitions, self.length, cells, |cell, leaf| cell[0] += shifts[leaf])
        });
    }

    fn on_host(&mut self) -> OnHost<'_> {
        OnHost {
            predictions: &self.predictions,
            gradients: &self.gradients,
            hessians: self.hessians.as_deref().unwrap_or_default(),
            bag: &self.bag,
            labels: self.partitions.iter().map(Partition::labels).collect(),
        }
    }
}
