//! All the work of boosting that touches rows, which the CPU and a GPU each do in their own memory.

use muster_collective::Collective;
use rayon::prelude::*;

use super::{Layout, Packing, Resident, Sizes, Squares};
use crate::Error;
use crate::model::{Split, Tree};
use crate::random::Stream;
use crate::simd::WORD;

/// This rank's rows of one fit: their predictions, derivatives and cells, and which group each is in.
///
/// Every implementation gives the same bits. Groups are numbered as they arise: a split keeps the rows that pass in
/// the group that it names, and moves the others to a new one.
pub trait RowWork: Send {
    fn set_predictions(&mut self, predictions: &[f64]);

    /// Puts in the bag the rows whose numbers in the whole table have their chance. At first all are in it.
    fn draw_bag(&mut self, stream: Stream, fraction: f64);

    /// Adds the steps of `trees`, with no help from the groups.
    fn add_trees(&mut self, trees: &[Tree]);

    /// Takes the loss's derivatives, for one `class` if it has many. Returns the sizes of the gradients, and of the
    /// hessians unless those are 1.
    fn differentiate(
        &mut self,
        class: usize,
        collective: &dyn Collective,
    ) -> Result<(Sizes, Option<Sizes>), Error>;

    /// Turns the derivatives into cells.
    fn pack(&mut self, packing: Packing);

    /// Puts all rows in group 0.
    fn reset(&mut self);

    fn split(&mut self, split: &Split);

    /// Makes `split`, if there is one, and then writes the cumulative histogram of `group`.
    fn split_and_sum(&mut self, split: Option<&Split>, group: usize, layout: &Layout, out: &mut Vec<i64>);

    /// Whether those histograms are of all ranks' rows already.
    fn sums_over_ranks(&self) -> bool {
        false
    }

    /// Itself, if it can also keep histograms and search them.
    fn as_resident(&mut self) -> Option<&mut dyn Resident> {
        None
    }

    /// Ends a tree's splits, with the tree's leaf for each group. The methods below need it.
    fn label(&mut self, leaves: &[u16]);

    /// The sum of the cells of each of the `leaves`, which are the groups. `layout` may be of any one feature.
    fn totals(&mut self, leaves: usize, layout: &Layout) -> Vec<i64> {
        let (mut totals, mut histogram) = (Vec::new(), Vec::new());
        for leaf in 0..leaves {
            self.split_and_sum(None, leaf, layout, &mut histogram);
            totals.extend(&histogram[histogram.len() - histogram.len() / layout.bins()..]);
        }
        totals
    }

    /// This rank's squares of each of the `leaves`.
    fn squares(&mut self, leaves: usize) -> Vec<Squares>;

    /// Adds each leaf's step to its rows' predictions.
    fn step(&mut self, steps: &[f64]);

    /// Adds each leaf's shift to the first lane of its rows' cells.
    fn shift(&mut self, shifts: &[i64]);

    /// Whether the device has failed, which leaves no result to be trusted.
    fn check(&self) -> Result<(), muster_gpu::Error> {
        Ok(())
    }

    /// For what only the host can do. From a device, this copies.
    fn on_host(&mut self) -> OnHost<'_>;
}

/// A value for each row.
pub struct OnHost<'a> {
    pub predictions: &'a [f64],
    pub gradients: &'a [f64],
    /// Empty if they are 1.
    pub hessians: &'a [f64],
    /// A bit for each.
    pub bag: &'a [u64],
    /// The leaves, in runs of rows. All but the last have the same length.
    pub labels: Vec<&'a [u16]>,
}

impl OnHost<'_> {
    pub fn is_in_bag(&self, row: usize) -> bool {
        self.bag[row / WORD] >> (row % WORD) & 1 == 1
    }

    /// The sums over all ranks of the rows' `terms`, in each of the `leaves`.
    pub fn sums<const N: usize>(
        &self,
        leaves: usize,
        terms: impl Fn(usize) -> [i128; N] + Sync,
        collective: &dyn Collective,
    ) -> Vec<[i128; N]> {
        let add = |sums: &mut [i128], terms: &[i128]| {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term)
        };
        let add_run = |mut sums: Vec<[i128; N]>, (run, labels): (usize, &&[u16])| {
            let rows = (run * self.labels[0].len()..).zip(*labels);
            rows.for_each(|(row, &leaf)| add(&mut sums[usize::from(leaf)], &terms(row)));
            sums
        };
        let merge = |mut sums: Vec<[i128; N]>, more: Vec<[i128; N]>| {
            add(sums.as_flattened_mut(), more.as_flattened());
            sums
        };
        let zeros = || vec![[0; N]; leaves];
        let mut sums = self.labels.par_iter().enumerate().fold(zeros, add_run).reduce(zeros, merge);
        collective.sum_wide(sums.as_flattened_mut());
        sums
    }
}
