//! One sequence of trees over a binned table: the rows' predictions, and what each tree gets to see.

mod leaves;
mod overshoot;

use muster_collective::Collective;

use crate::gpu::GpuRows;
use crate::grow::{self, Grower, Layout, Packing, Parts, RowWork, Sample};
use crate::model::Tree;
use crate::random::{Purpose, Stream};
use crate::{BinnedTable, Error, FitSettings, LossOnRows, Machine};

/// How many trees in a row may shift the packed gradients. Each leaves half a step of rounding in them.
const MOST_SHIFTS: usize = 15;
/// How far a program's steps may differ from run to run, as a share of a tree's longest.
const ROUNDING: f64 = 1e-7;

pub struct Booster<'a> {
    pub table: &'a BinnedTable,
    pub loss: &'a dyn LossOnRows,
    settings: &'a FitSettings,
    collective: &'a dyn Collective,
    grower: Grower<'a>,
    trees: u64,
    /// The rows of all ranks, of which one of weight 2 counts twice.
    pub counted_rows: u64,
    packing: Packing,
    /// What the packed gradients can still take; `None` once they must come from the loss again.
    allowance: Option<Allowance>,
}

#[derive(Clone, Copy)]
struct Allowance {
    shifts: usize,
    distance: f64,
}

impl<'a> Booster<'a> {
    pub fn new(
        table: &'a BinnedTable,
        loss: &'a dyn LossOnRows,
        start: f64,
        settings: &'a FitSettings,
        Machine { simd, gpu, collective }: Machine<'a>,
    ) -> Self {
        let (counts, counted_rows) =
            grow::counts(table.rows(), loss.rows().weights(), settings.min_data_in_leaf, collective);
        let mut rows: Box<dyn RowWork> = match gpu {
            Some(gpu) => Box::new(GpuRows::new(gpu, table, loss, counts, settings.max_leaves)),
            None => Box::new(Parts::new(table, loss, counts, simd)),
        };
        rows.set_predictions(&vec![start; table.rows()]);
        let grower = Grower::new(rows, table, settings, simd, collective);
        let packing = Packing::default();
        Self { table, loss, settings, collective, grower, trees: 0, counted_rows, packing, allowance: None }
    }

    pub fn grow(&mut self) -> Result<Tree, Error> {
        self.prepare()?;
        let layout = self.choose_features();
        let sees_all_features = layout.slots.len() == self.table.edges.len();
        let will_shift = sees_all_features && self.allowance.is_some_and(|allowance| allowance.shifts > 0);
        let mut tree = self.grower.grow(Sample { packing: self.packing, layout: &layout }, will_shift);
        // A device that has failed is the cause of whatever the loss finds wrong.
        let settled = self.settle_leaves(&mut tree);
        self.grower.rows.check()?;
        settled?;
        if !tree.is_sound(self.table.edges.len()) {
            return Err(Error::Diverged);
        }
        self.advance(&tree);
        Ok(tree)
    }

    /// Takes over a tree that an earlier run grew at this point, and ends in the state that it ended in. If it `doubts`
    /// that the loss is still the same, it does so only if that gives the tree's leaves. Says whether it did.
    pub fn replay(&mut self, tree: &mut Tree, doubts: bool) -> Result<bool, Error> {
        self.prepare()?;
        self.grower.replay(tree);
        if doubts || tree.growth.is_none() {
            let mut own = self.grower.with_own_leaves(tree, self.packing);
            tree.growth = tree.growth.take().or_else(|| own.growth.clone());
            if doubts {
                self.settle_leaves(&mut own)?;
                let longest = tree.longest_step();
                let mut pairs = own.leaves.iter().zip(&tree.leaves);
                if !pairs.all(|(own, stored)| (own.step - stored.step).abs() <= ROUNDING * longest) {
                    return Ok(false);
                }
            }
        }
        self.advance(tree);
        self.grower.rows.check()?;
        Ok(true)
    }

    /// Goes on after so many `trees`, which give these `predictions`.
    pub fn start_from(&mut self, predictions: &[f64], trees: usize) {
        self.grower.rows.set_predictions(predictions);
        self.trees = trees as u64;
    }

    fn prepare(&mut self) -> Result<(), Error> {
        if self.allowance.is_some() {
            return Ok(());
        }
        let is_bagging = self.settings.bagging_fraction < 1.0;
        if is_bagging {
            let stream = Stream::new(self.settings.seed, Purpose::Bagging).fork(self.trees);
            self.grower.rows.draw_bag(stream, self.settings.bagging_fraction);
        }
        let sizes = self.grower.rows.differentiate(self.collective);
        self.grower.rows.check()?;
        let (gradients, hessians) = sizes?;
        self.packing = Packing::choose(gradients, hessians, self.counted_rows, self.collective)?;
        self.grower.rows.pack(self.packing);
        // Within half of its size, the largest gradient can neither overflow nor leave the scale too coarse.
        let allowance = Allowance { shifts: MOST_SHIFTS, distance: self.packing.largest / 2.0 };
        self.allowance = (self.loss.has_unit_hessian() && !is_bagging).then_some(allowance);
        Ok(())
    }

    fn advance(&mut self, tree: &Tree) {
        self.trees += 1;
        self.grower.step(tree);
        let distance = tree.longest_step();
        self.allowance = (self.allowance.filter(|left| left.shifts > 0 && distance <= left.distance))
            .map(|left| Allowance { shifts: left.shifts - 1, distance: left.distance - distance });
        if self.allowance.is_some() {
            self.grower.shift(tree, self.packing);
        }
    }

    fn choose_features(&self) -> Layout {
        let mut features: Vec<usize> = (0..self.table.edges.len()).collect();
        let count = ((self.settings.feature_fraction * features.len() as f64) as usize).max(1);
        if count < features.len() {
            let stream = Stream::new(self.settings.seed, Purpose::Features).fork(self.trees);
            features.sort_by_key(|&feature| stream.bits(feature as u64));
            features.truncate(count);
            features.sort_unstable();
        }
        Layout::new(self.table, features)
    }
}

#[cfg(test)]
mod tests;
