//! Applies trees to rows, a word of rows at a time.
//!
//! Walking each row down a tree would mispredict a branch at every level. Here a split tests all 64 rows at
//! once, and a leaf is the set of the rows that have reached it.

use muster_cpu::{Simd, dispatch};
use rayon::prelude::*;

use super::{Calibration, Forecast, Model, Test, Tree, Variance};
use crate::Rows;
use crate::simd::{Isa, WORD, positions};

/// Leaves room to multiply a standard deviation by any quantile of a shape.
const LARGEST_SD: f64 = 1e302;

impl Model {
    /// A forecast for each row, with a gap left to the trees.
    pub(crate) fn apply(&self, rows: &Rows, simd: Simd) -> Vec<Forecast> {
        let forecast_word = |handles: &[u32]| {
            let mut word = Word::new(rows, handles, self);
            dispatch!(simd, |isa| {
                let leaves = &mut Vec::new();
                match &self.variance {
                    Variance::Leaves => word.add(isa, &self.trees, self, leaves),
                    Variance::Binary => word.add_steps(isa, &self.trees, leaves),
                    Variance::Calibrated(calibration) => {
                        word.add_steps(isa, &self.trees, leaves);
                        word.calibrate(isa, self, calibration, leaves);
                    }
                }
            });
            word.forecasts(self)
        };
        rows.handles.par_chunks(WORD).flat_map_iter(forecast_word).collect()
    }

    /// Each row's mean.
    pub(crate) fn means(&self, rows: &Rows, simd: Simd) -> Vec<f64> {
        self.sums(rows, simd).into_iter().map(|sum| self.mean(sum)).collect()
    }

    /// Each row's sum of steps, before the link.
    pub(crate) fn sums(&self, rows: &Rows, simd: Simd) -> Vec<f64> {
        let sum_word = |handles: &[u32]| {
            let mut word = Word::new(rows, handles, self);
            dispatch!(simd, |isa| word.add_steps(isa, &self.trees, &mut Vec::new()));
            word.sums.into_iter().take(word.rows)
        };
        rows.handles.par_chunks(WORD).flat_map_iter(sum_word).collect()
    }
}

/// The forecasts of some rows, kept up to date while a model grows.
pub struct Tracker {
    words: Vec<Word>,
    trees: usize,
}

impl Tracker {
    pub fn new(rows: &Rows, model: &Model) -> Self {
        let words = rows.handles.par_chunks(WORD).map(|handles| Word::new(rows, handles, model)).collect();
        Self { words, trees: 0 }
    }

    /// Follows `model`, which has gained trees.
    pub fn follow(&mut self, model: &Model, simd: Simd) {
        let trees = &model.trees[self.trees..];
        let add = |leaves: &mut Vec<u64>, word: &mut Word| {
            dispatch!(simd, |isa| word.add(isa, trees, model, leaves))
        };
        self.words.par_iter_mut().with_min_len(32).for_each_init(Vec::new, add);
        self.trees = model.trees.len();
    }

    pub fn sums(&self) -> Vec<f64> {
        self.words.iter().map(|word| &word.sums[..word.rows]).collect::<Vec<_>>().concat()
    }

    pub fn forecasts(&self, model: &Model) -> Vec<Forecast> {
        self.words.iter().flat_map(|word| word.forecasts(model)).collect()
    }
}

/// One feature of a word's rows. Unaligned, every vector load would touch two cache lines.
#[derive(Clone)]
#[repr(align(64))]
struct Values([f64; WORD]);

struct Word {
    rows: usize,
    features: Vec<Values>,
    sums: [f64; WORD],
    /// From the leaves, in the model's unit; or calibrated.
    sds: [f64; WORD],
}

impl Word {
    fn new(rows: &Rows, handles: &[u32], model: &Model) -> Self {
        // With room for the mean, which calibration adds.
        let mut features = Vec::with_capacity(rows.features() + 1);
        features.resize(rows.features(), Values([0.0; WORD]));
        for (feature, values) in features.iter_mut().enumerate() {
            rows.gather(feature, handles, &mut values.0);
        }
        Self { rows: handles.len(), features, sums: [model.start; WORD], sds: [0.0; WORD] }
    }

    /// Adds `trees` by PGBM's recursion. `leaves` is scratch space.
    #[inline(always)]
    fn add(&mut self, isa: impl Isa, trees: &[Tree], model: &Model, leaves: &mut Vec<u64>) {
        let (per_unit, correlation) = (model.unit.recip(), model.tree_correlation);
        for tree in trees {
            let reached = self.route(isa, tree, leaves);
            let mut spreads = [0.0; WORD];
            for ((sum, spread), leaf) in self.sums.iter_mut().zip(&mut spreads).zip(reached) {
                let leaf = tree.leaves[usize::from(leaf)];
                *sum += leaf.step;
                *spread = leaf.spread;
            }
            for (sd, spread) in self.sds.iter_mut().zip(spreads) {
                let spread = spread * per_unit;
                *sd = (*sd * *sd + spread * spread - 2.0 * correlation * *sd * spread).max(0.0).sqrt();
            }
        }
    }

    #[inline(always)]
    fn add_steps(&mut self, isa: impl Isa, trees: &[Tree], leaves: &mut Vec<u64>) {
        for tree in trees {
            let reached = self.route(isa, tree, leaves);
            self.sums
                .iter_mut()
                .zip(reached)
                .for_each(|(sum, leaf)| *sum += tree.leaves[usize::from(leaf)].step);
        }
    }

    #[inline(always)]
    fn calibrate(&mut self, isa: impl Isa, model: &Model, calibration: &Calibration, leaves: &mut Vec<u64>) {
        let (sums, means) = (self.sums, self.sums.map(|sum| model.mean(sum)));
        self.sums = means.map(|mean| calibration.start + calibration.trend.log_size(mean));
        self.features.push(Values(means));
        self.add_steps(isa, &calibration.trees, leaves);
        for ((sd, log_size), mean) in self.sds.iter_mut().zip(self.sums).zip(means) {
            *sd = (libm::exp(log_size.min(700.0)) * calibration.shape.band(mean).factor).min(LARGEST_SD);
        }
        if let Some(future) = calibration.future {
            let dated = self.sds.iter_mut().zip(self.features[future.feature].0);
            let later = dated.filter(|(_, date)| *date > future.after);
            later.for_each(|(sd, _)| *sd = (*sd * future.factor).min(LARGEST_SD));
        }
        self.sums = sums;
    }

    /// The leaf that each row reaches.
    #[inline(always)]
    fn route(&self, isa: impl Isa, tree: &Tree, leaves: &mut Vec<u64>) -> [u16; WORD] {
        let mut reached = [0; WORD];
        leaves.clear();
        leaves.push(u64::MAX >> (WORD - self.rows));
        // In a small tree, asking whether a leaf is empty costs more in mispredictions than it saves.
        let skips_empty = tree.splits.len() > 2 * WORD;
        for split in &tree.splits {
            let (rule, rows) = (&split.rule, leaves[split.leaf]);
            let values = &self.features[rule.feature].0;
            let passing = match rule.test {
                Test::Below(_) if rows < u64::from(skips_empty) => 0,
                Test::Below(threshold) => isa.below(values, threshold, rule.missing_passes),
                Test::Among(_) => positions(rows).map(|row| u64::from(rule.passes(values[row])) << row).sum(),
            };
            isa.paint(&mut reached, rows & !passing, leaves.len() as u16);
            leaves[split.leaf] = rows & passing;
            leaves.push(rows & !passing);
        }
        reached
    }

    fn forecasts(&self, model: &Model) -> impl Iterator<Item = Forecast> + use<> {
        let forecast = |row: usize| {
            let mean = model.mean(self.sums[row]);
            let sd = match model.variance {
                Variance::Leaves => self.sds[row] * model.unit * model.link.slope(mean),
                Variance::Calibrated(_) => self.sds[row],
                Variance::Binary => (mean * (1.0 - mean)).sqrt(),
            };
            Forecast { mean, sd }
        };
        std::array::from_fn::<_, WORD, _>(forecast).into_iter().take(self.rows)
    }
}
