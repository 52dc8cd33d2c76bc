//! One sequence of trees over a binned table: the rows' predictions, and what each tree gets to see.

mod classes;
mod leaves;
mod overshoot;

use muster_collective::Collective;

use crate::gpu::GpuRows;
use crate::grow::{self, Grower, Layout, Packing, Parts, RowWork, Sample};
use crate::model::Tree;
use crate::random::{Purpose, Stream};
use crate::{BinnedTable, Error, FitSettings, LossOnRows, Machine};
use classes::ClassSums;

/// How many trees in a row may shift the packed gradients. Each leaves half a step of rounding in them.
const MOST_SHIFTS: usize = 15;
/// How far a program's steps may differ from run to run, as a share of a tree's longest.
const ROUNDING: f64 = 1e-7;

/// All ranks make the same calls. Among many classes, the trees take them in turn.
pub struct Booster<'a> {
    pub table: &'a BinnedTable,
    pub loss: &'a dyn LossOnRows,
    settings: &'a FitSettings,
    grower: Grower<'a>,
    /// How many its predictions have.
    pub trees: usize,
    /// The rows of all ranks, of which one of weight 2 counts twice.
    pub counted_rows: u64,
    packing: Packing,
    /// What the packed gradients can still take; `None` once they must come from the loss again.
    allowance: Option<Allowance>,
    /// Only for more than two classes.
    classes: Option<ClassSums<'a>>,
    /// For each class, the size of the gradients before its last tree.
    gradients: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Allowance {
    shifts: usize,
    distance: f64,
}

impl Allowance {
    fn after(self, tree: &Tree) -> Option<Self> {
        let distance = tree.longest_step();
        (self.shifts > 0 && distance <= self.distance)
            .then(|| Self { shifts: self.shifts - 1, distance: self.distance - distance })
    }
}

impl<'a> Booster<'a> {
    /// `starts` has one prediction, or one for each of many classes.
    pub fn new(
        table: &'a BinnedTable,
        loss: &'a dyn LossOnRows,
        starts: &[f64],
        settings: &'a FitSettings,
        Machine { simd, gpu, collective }: Machine<'a>,
    ) -> Self {
        let (counts, counted_rows) =
            grow::counts(table.rows(), loss.rows().weights(), settings.min_data_in_leaf, collective);
        let mut rows: Box<dyn RowWork> = match gpu {
            Some(gpu) => Box::new(GpuRows::new(gpu, table, loss, counts, settings.max_leaves)),
            None => Box::new(Parts::new(table, loss, counts, simd)),
        };
        rows.set_predictions(&vec![starts[0]; table.rows()]);
        Self {
            table,
            loss,
            settings,
            grower: Grower::new(rows, table, settings, simd),
            trees: 0,
            counted_rows,
            packing: Packing::default(),
            allowance: None,
            classes: (starts.len() > 1).then(|| ClassSums::new(table, starts, simd)),
            gradients: vec![0.0; starts.len()],
        }
    }

    pub fn grow(&mut self, collective: &dyn Collective) -> Result<Tree, Error> {
        self.prepare(collective)?;
        let layout = self.choose_features();
        let sees_all_features = layout.slots.len() == self.table.edges.len();
        let will_shift = sees_all_features && self.allowance.is_some_and(|allowance| allowance.shifts > 0);
        let sample = Sample {
            packing: self.packing,
            layout: &layout,
            stream: self.stream(Purpose::Splits),
            gradient: self.gradients[self.class()],
            collective,
        };
        let tree = self.grower.grow(sample, will_shift);
        self.finish(tree, collective)
    }

    /// The next tree, with the splits of another fit's `tree` and the leaves that these rows give them.
    pub fn refit(&mut self, tree: &Tree, collective: &dyn Collective) -> Result<Tree, Error> {
        self.prepare(collective)?;
        self.grower.replay(tree);
        let own = self.grower.with_own_leaves(tree, self.packing, collective);
        self.finish(own, collective)
    }

    fn finish(&mut self, mut tree: Tree, collective: &dyn Collective) -> Result<Tree, Error> {
        // A device that has failed is the cause of whatever the loss finds wrong.
        let settled = self.settle_leaves(&mut tree, collective);
        self.grower.rows.check()?;
        settled?;
        if !tree.is_sound(self.table.edges.len()) {
            return Err(Error::Diverged);
        }
        self.advance(&tree);
        Ok(tree)
    }

    /// Takes over a tree that an earlier run grew at this point, and gives it the record of growth that it may lack. If
    /// it `doubts` that the loss is still the same, it does so only if that gives the tree's leaves. Says whether it did.
    pub fn examine(
        &mut self,
        tree: &mut Tree,
        doubts: bool,
        collective: &dyn Collective,
    ) -> Result<bool, Error> {
        self.prepare(collective)?;
        self.grower.replay(tree);
        let mut own = self.grower.with_own_leaves(tree, self.packing, collective);
        tree.growth = tree.growth.take().or_else(|| own.growth.clone());
        if doubts {
            self.settle_leaves(&mut own, collective)?;
            let longest = tree.longest_step();
            let mut pairs = own.leaves.iter().zip(&tree.leaves);
            if !pairs.all(|(own, stored)| (own.step - stored.step).abs() <= ROUNDING * longest) {
                return Ok(false);
            }
        }
        self.advance(tree);
        self.grower.rows.check()?;
        Ok(true)
    }

    /// Takes over the `trees` that an earlier run grew from here on, and ends in the state that it ended in.
    ///
    /// Only the predictions outlast a packing of the gradients. So all trees up to the next are added in one pass, and
    /// just those after the last go one by one.
    pub fn replay(&mut self, mut trees: &[Tree], collective: &dyn Collective) -> Result<(), Error> {
        while !trees.is_empty() {
            let mut count = trees.len();
            if self.shifts() {
                self.prepare(collective)?;
                let mut allowance = self.allowance;
                let ends_allowance = |tree| {
                    allowance = allowance.and_then(|left| left.after(tree));
                    allowance.is_none()
                };
                let Some(last) = trees.iter().position(ends_allowance) else { break };
                count = last + 1;
            }
            let run = trees.split_off(..count).expect("there are so many");
            match &mut self.classes {
                Some(classes) => classes.add_rounds(run),
                None => self.grower.skip(run),
            }
            run.iter().for_each(|tree| self.count(tree));
            self.allowance = None;
        }
        for tree in trees {
            self.grower.replay(tree);
            self.advance(tree);
        }
        Ok(self.grower.rows.check()?)
    }

    /// Goes on after so many `trees`, which give these `predictions`.
    pub fn start_from(&mut self, predictions: &[f64], trees: usize) {
        match &mut self.classes {
            Some(classes) => classes.set(predictions),
            None => self.grower.rows.set_predictions(predictions),
        }
        self.trees = trees;
    }

    /// That of the next tree.
    fn class(&self) -> usize {
        self.trees % self.gradients.len()
    }

    fn stream(&self, purpose: Purpose) -> Stream {
        Stream::new(self.settings.seed, purpose).fork(self.trees as u64)
    }

    /// Whether a tree's steps can be added to the packed gradients.
    fn shifts(&self) -> bool {
        self.loss.has_unit_hessian() && self.settings.bagging_fraction == 1.0
    }

    fn prepare(&mut self, collective: &dyn Collective) -> Result<(), Error> {
        if self.allowance.is_some() {
            return Ok(());
        }
        if self.settings.bagging_fraction < 1.0 {
            self.grower.rows.draw_bag(self.stream(Purpose::Bagging), self.settings.bagging_fraction);
        }
        let class = self.class();
        if let Some(classes) = &mut self.classes {
            self.grower.rows.set_predictions(classes.probabilities(class));
        }
        let sizes = self.grower.rows.differentiate(class, collective);
        self.grower.rows.check()?;
        let (gradients, hessians) = sizes?;
        self.packing = Packing::choose(gradients, hessians, self.counted_rows, collective)?;
        self.grower.rows.pack(self.packing);
        // Within half of its size, the largest gradient can neither overflow nor leave the scale too coarse.
        let allowance = Allowance { shifts: MOST_SHIFTS, distance: self.packing.largest / 2.0 };
        self.allowance = self.shifts().then_some(allowance);
        Ok(())
    }

    fn advance(&mut self, tree: &Tree) {
        let class = self.class();
        match &mut self.classes {
            Some(classes) => classes.add(class, tree, &self.grower.rows.on_host().labels),
            None => self.grower.step(tree),
        }
        self.count(tree);
        self.allowance = self.allowance.and_then(|left| left.after(tree));
        if self.allowance.is_some() {
            self.grower.shift(tree, self.packing);
        }
    }

    fn count(&mut self, tree: &Tree) {
        let class = self.class();
        self.gradients[class] = tree.growth.as_ref().map_or(0.0, |growth| growth.gradient);
        self.trees += 1;
    }

    fn choose_features(&self) -> Layout {
        let mut features: Vec<usize> = (0..self.table.edges.len()).collect();
        let count = ((self.settings.feature_fraction * features.len() as f64) as usize).max(1);
        if count < features.len() {
            let stream = self.stream(Purpose::Features);
            features.sort_by_key(|&feature| stream.bits(feature as u64));
            features.truncate(count);
            features.sort_unstable();
        }
        Layout::new(self.table, features)
    }
}

#[cfg(test)]
mod tests;
