//! A model that is ready to forecast rows.

use muster_cpu::Simd;
use rayon::prelude::*;

use super::forest::{Forest, Recursion, Totals};
use super::{Calibration, Forecast, Model, Variance, softmax};
use crate::Rows;
use crate::simd::WORD;

/// Leaves room to multiply a standard deviation by any quantile of a shape.
const LARGEST_SD: f64 = 1e302;
/// The rows that take each tree while its steps are in the cache.
const BLOCK_ROWS: usize = 16 * WORD;

pub struct Forecaster<'a> {
    pub model: &'a Model,
    simd: Simd,
    forest: Forest<'a>,
    /// As [`Model::complete_features`].
    pub(super) complete_features: Vec<usize>,
    /// The trees of the calibration, if there is one.
    scale: Forest<'a>,
}

impl Model {
    pub(crate) fn forecaster(&self, simd: Simd) -> Forecaster<'_> {
        self.forecaster_with((self.variance == Variance::Leaves).then(|| self.recursion()), simd)
    }

    /// Without a `recursion` it is quicker, and has no variances from the leaves.
    fn forecaster_with(&self, recursion: Option<Recursion>, simd: Simd) -> Forecaster<'_> {
        let features = self.schema.inputs();
        let scale = match &self.variance {
            Variance::Calibrated(calibration) => Forest::new(&calibration.trees, features + 1, None),
            _ => Forest::default(),
        };
        let forest = Forest::new(&self.trees, features, recursion);
        let complete_features = self.complete_features(|input| forest.uses(input));
        Forecaster { model: self, simd, forest, complete_features, scale }
    }

    /// A forecast for each row, with a gap left to the trees.
    pub(crate) fn apply(&self, rows: &Rows, simd: Simd) -> Vec<Forecast> {
        self.forecaster(simd).apply(rows)
    }

    /// Each row's mean.
    pub(crate) fn means(&self, rows: &Rows, simd: Simd) -> Vec<f64> {
        self.sums(rows, simd).into_iter().map(|sum| self.mean(sum)).collect()
    }

    /// Each row's sum of steps, before the link. Of many classes, the rows of each follow those of the last.
    pub(crate) fn sums(&self, rows: &Rows, simd: Simd) -> Vec<f64> {
        self.forecaster_with(None, simd).sums(rows)
    }

    /// The forecast of a row with this `sum`, whose standard deviation is calibrated or in the model's unit.
    #[inline]
    pub(crate) fn forecast_of(&self, sum: f64, sd: f64) -> Forecast {
        let mean = self.mean(sum);
        match self.variance {
            Variance::Leaves => Forecast { mean, sd: sd * self.unit * self.link.slope(mean) },
            Variance::Calibrated(_) => Forecast { mean, sd },
            Variance::Binary => Forecast::of_chance(mean),
        }
    }
}

impl Forecaster<'_> {
    /// A forecast for each row, with a gap left to the trees. The model has one sum.
    pub fn apply(&self, rows: &Rows) -> Vec<Forecast> {
        let forecast_block = |handles: &[u32]| {
            let Totals { sums, mut sds } = self.totals(rows, handles);
            if let Variance::Calibrated(calibration) = &self.model.variance {
                sds = self.calibrated(calibration, rows, handles, &sums);
            }
            let pairs = sums.into_flattened().into_iter().zip(sds.into_flattened());
            pairs.take(handles.len()).map(|(sum, sd)| self.model.forecast_of(sum, sd))
        };
        rows.handles.par_chunks(BLOCK_ROWS).flat_map_iter(forecast_block).collect()
    }

    /// As [`Model::sums`].
    pub fn sums(&self, rows: &Rows) -> Vec<f64> {
        self.sums_and_sds(rows).0
    }

    /// The same, and each row's standard deviation from the leaves in the model's unit, if that is what it uses.
    pub fn sums_and_sds(&self, rows: &Rows) -> (Vec<f64>, Vec<f64>) {
        let blocks: Vec<Totals> =
            rows.handles.par_chunks(BLOCK_ROWS).map(|handles| self.totals(rows, handles)).collect();
        let of_class = |class: usize| {
            let words = blocks
                .iter()
                .flat_map(move |block| &block.sums[class * block.sds.len()..][..block.sds.len()]);
            words.flatten().copied().take(rows.count())
        };
        let sds = blocks.iter().flat_map(|block| block.sds.as_flattened()).copied().take(rows.count());
        ((0..self.model.sums_per_row()).flat_map(of_class).collect(), sds.collect())
    }

    /// The probabilities of a model of many classes, laid out as its sums are.
    pub fn probabilities(&self, rows: &Rows) -> Vec<f64> {
        let mut sums = self.sums(rows);
        softmax(&mut sums, self.model.sums_per_row());
        sums
    }

    /// The means or the probabilities of so many `rows`, laid out as sums are, from the `value` of each input and row.
    pub fn means_by(&self, rows: usize, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut totals = self.before_trees(rows);
        self.forest.apply(&mut totals, rows, self.simd, |input, word, out| {
            out.iter_mut().zip(word * WORD..rows).for_each(|(own, row)| *own = value(input, row));
        });
        let by_class = totals.sums.chunks(totals.sds.len());
        let mut sums = Vec::from_iter(by_class.flat_map(|sums| &sums.as_flattened()[..rows]).copied());
        match self.model.sums_per_row() {
            1 => sums.iter_mut().for_each(|sum| *sum = self.model.mean(*sum)),
            classes => softmax(&mut sums, classes),
        }
        sums
    }

    fn before_trees(&self, rows: usize) -> Totals {
        let words = rows.div_ceil(WORD);
        let sums = self.model.starts().iter().flat_map(|&start| std::iter::repeat_n([start; WORD], words));
        Totals { sums: sums.collect(), sds: vec![[0.0; WORD]; words] }
    }

    fn gather(&self, rows: &Rows, handles: &[u32], feature: usize, word: usize, out: &mut [f64; WORD]) {
        let handles = &handles[word * WORD..handles.len().min((word + 1) * WORD)];
        rows.gather_input(&self.model.schema, feature, handles, out);
    }

    fn totals(&self, rows: &Rows, handles: &[u32]) -> Totals {
        let mut totals = self.before_trees(handles.len());
        self.forest.apply(&mut totals, handles.len(), self.simd, |feature, word, out| {
            self.gather(rows, handles, feature, word, out)
        });
        totals
    }

    /// The standard deviations of rows with these `sums`.
    fn calibrated(
        &self,
        calibration: &Calibration,
        rows: &Rows,
        handles: &[u32],
        sums: &[[f64; WORD]],
    ) -> Vec<[f64; WORD]> {
        let means = Vec::from_iter(sums.iter().map(|sums| sums.map(|sum| self.model.mean(sum))));
        let start = |mean: f64| calibration.start + calibration.trend.log_size(mean);
        let mut sizes = Totals { sums: means.clone(), sds: means.clone() };
        sizes.sums.as_flattened_mut()[..handles.len()].iter_mut().for_each(|mean| *mean = start(*mean));
        self.scale.apply(&mut sizes, handles.len(), self.simd, |feature, word, out| {
            match feature == self.model.schema.inputs() {
                true => *out = means[word],
                false => self.gather(rows, handles, feature, word, out),
            }
        });
        let mut sds = sizes.sums;
        for (sd, &mean) in sds.as_flattened_mut().iter_mut().zip(&means.as_flattened()[..handles.len()]) {
            *sd = (libm::exp(sd.min(700.0)) * calibration.shape.band(mean).factor).min(LARGEST_SD);
        }
        if let Some(future) = calibration.future {
            let dated = sds.as_flattened_mut().iter_mut().zip(rows.values(future.feature, handles));
            let later = dated.filter(|(_, date)| *date > future.after);
            later.for_each(|(sd, _)| *sd = (*sd * future.factor).min(LARGEST_SD));
        }
        sds
    }
}
