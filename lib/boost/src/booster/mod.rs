//! One sequence of trees over a binned table: the rows' predictions, and what each tree gets to see.

mod leaves;

use muster_collective::Collective;
use rayon::prelude::*;

use crate::exact::PASS_ROWS;
use crate::grow::{Gradients, Grower, Layout, Sample};
use crate::model::Tree;
use crate::pages::Pages;
use crate::random::{Purpose, Stream};
use crate::simd::{WORD, dispatch};
use crate::{BinnedTable, Derivatives, Error, Loss, Settings, Simd};

/// How many trees in a row may shift the packed gradients. Each leaves half a step of rounding in them.
const MOST_SHIFTS: usize = 15;

pub struct Booster<'a> {
    table: &'a BinnedTable,
    loss: &'a dyn Loss,
    settings: &'a Settings,
    simd: Simd,
    collective: &'a dyn Collective,
    grower: Grower<'a>,
    trees: u64,
    predictions: Pages<f64>,
    gradients: Pages<f64>,
    hessians: Option<Pages<f64>>,
    bag: Vec<u64>,
    packed: Gradients,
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
        loss: &'a dyn Loss,
        start: f64,
        settings: &'a Settings,
        simd: Simd,
        collective: &'a dyn Collective,
    ) -> Self {
        let rows = table.rows();
        let mut predictions = Pages::zeroed(rows);
        predictions.fill(start);
        Self {
            table,
            loss,
            settings,
            simd,
            collective,
            grower: Grower::new(table, settings, simd, collective),
            trees: 0,
            predictions,
            gradients: Pages::zeroed(rows),
            hessians: (!loss.has_unit_hessian()).then(|| Pages::zeroed(rows)),
            bag: vec![u64::MAX; table.words()],
            packed: Gradients::new(rows, loss.weights(), settings.min_data_in_leaf, collective),
            allowance: None,
        }
    }

    pub fn grow(&mut self) -> Result<Tree, Error> {
        self.prepare()?;
        let layout = self.choose_features();
        let sees_all_features = layout.slots.len() == self.table.edges.len();
        let will_shift = sees_all_features && self.allowance.is_some_and(|allowance| allowance.shifts > 0);
        let mut tree =
            self.grower.grow(Sample { gradients: &self.packed, bag: &self.bag, layout: &layout }, will_shift);
        self.settle_leaves(&mut tree);
        if !tree.is_sound(self.table.edges.len()) {
            return Err(Error::Diverged);
        }
        self.advance(&tree);
        Ok(tree)
    }

    /// Takes over a tree that an earlier run grew at this point, and ends in the state that it ended in.
    pub fn replay(&mut self, tree: &mut Tree) -> Result<(), Error> {
        self.prepare()?;
        self.grower.replay(tree);
        if tree.growth.is_none() {
            tree.growth = Some(self.grower.growth_of(tree, &self.packed));
        }
        self.advance(tree);
        Ok(())
    }

    /// The rows of all ranks, of which one of weight 2 counts twice.
    pub fn counted_rows(&self) -> u64 {
        self.packed.total_count
    }

    /// Goes on after `trees` that were grown on other bins, and that give these `predictions`.
    pub fn start_from(&mut self, predictions: &[f64], trees: usize) {
        self.predictions.copy_from_slice(predictions);
        self.trees = trees as u64;
    }

    fn prepare(&mut self) -> Result<(), Error> {
        if self.allowance.is_some() {
            return Ok(());
        }
        let is_bagging = self.settings.bagging_fraction < 1.0;
        if is_bagging {
            self.draw_bag();
        }
        let out = Derivatives {
            gradients: &mut self.gradients,
            hessians: self.hessians.as_deref_mut().unwrap_or_default(),
        };
        self.loss.differentiate(&self.predictions, self.collective, out);
        self.loss.check()?;
        let derivatives = (&*self.gradients, self.hessians.as_deref());
        self.packed.pack(derivatives, &self.bag, self.simd, self.collective)?;
        // Within half of its size, the largest gradient can neither overflow nor leave the scale too coarse.
        let allowance = Allowance { shifts: MOST_SHIFTS, distance: self.packed.packing.largest / 2.0 };
        self.allowance = (self.hessians.is_none() && !is_bagging).then_some(allowance);
        Ok(())
    }

    fn advance(&mut self, tree: &Tree) {
        self.trees += 1;
        self.grower.step(tree, &mut self.predictions);
        let distance = tree.leaves.iter().map(|leaf| leaf.step.abs()).fold(0.0, f64::max);
        self.allowance = (self.allowance.filter(|left| left.shifts > 0 && distance <= left.distance))
            .map(|left| Allowance { shifts: left.shifts - 1, distance: left.distance - distance });
        if self.allowance.is_some() {
            self.grower.shift(tree, &mut self.packed);
        }
    }

    fn draw_bag(&mut self) {
        let stream = Stream::new(self.settings.seed, Purpose::Bagging).fork(self.trees);
        let (fraction, first, simd) = (self.settings.bagging_fraction, self.table.numbers.start, self.simd);
        self.bag.par_iter_mut().enumerate().with_min_len(PASS_ROWS / WORD).for_each(|(word, bag)| {
            let first = first + (word * WORD) as u64;
            *bag = dispatch!(simd, |_| (0..WORD as u64)
                .map(|row| u64::from(stream.chance(first + row, fraction)) << row)
                .sum());
        });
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
