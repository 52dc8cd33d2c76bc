//! Forecasts for rows that lack a value which every training row had.
//!
//! The trees have learnt nothing about such a gap, and would give it one side's mean with that side's narrow
//! spread. So the model keeps a few of the feature's quantiles, the row is forecast with each in the gap, and its
//! forecast is their mixture, which is as wide as not knowing the value makes it.

use std::collections::BTreeSet;

use super::{Forecast, Forecaster, Model};
use crate::Schema;
use crate::data::{Cause, Omissions, Rows};

/// The forecasts of some rows.
#[derive(Default)]
pub struct Outlook {
    /// Among more than two classes, a row's mean is the probability of its likeliest.
    pub forecasts: Vec<Forecast>,
    /// [rows, classes], if the model has classes.
    pub probabilities: Vec<f64>,
}

impl Outlook {
    /// The position of the highest of one row's `probabilities`. Of equals, it is the first.
    pub fn likeliest(probabilities: &[f64]) -> usize {
        (0..probabilities.len())
            .fold(0, |best, class| if probabilities[class] > probabilities[best] { class } else { best })
    }
}

impl Model {
    /// The features that had no gap in training, and from which comes an input that `is_used`.
    pub(crate) fn complete_features(&self, is_used: impl Fn(usize) -> bool) -> Vec<usize> {
        let used = (0..self.schema.inputs()).filter(|&input| is_used(input));
        let used = BTreeSet::from_iter(used.map(|input| self.schema.feature_behind(input)));
        let is_complete =
            |&feature: &usize| self.schema.stand_ins.get(feature).is_some_and(|own| !own.is_empty());
        used.into_iter().filter(is_complete).collect()
    }
}

/// Where some rows lack features that training never did.
pub struct Gaps<'a> {
    stand_ins: &'a [Vec<f64>],
    /// Each such feature, with the positions of the rows that lack it.
    by_feature: Vec<(usize, Vec<usize>)>,
    /// The positions of the rows that lack any, in ascending order.
    pub rows: Vec<usize>,
    /// How many fillings there are.
    pub turns: usize,
}

impl<'a> Gaps<'a> {
    /// `None` if `rows` have all the [`complete`](Model::complete_features) features.
    pub fn of(rows: &Rows, complete: &[usize], schema: &'a Schema) -> Option<Self> {
        let by_feature = complete.iter().map(|&feature| (feature, rows.gaps(feature)));
        let by_feature = Vec::from_iter(by_feature.filter(|(_, positions)| !positions.is_empty()));
        let turns = by_feature.iter().map(|&(feature, _)| schema.stand_ins[feature].len()).min()?;
        let mut has_gap = vec![false; rows.count()];
        by_feature.iter().flat_map(|(_, positions)| positions).for_each(|&row| has_gap[row] = true);
        let rows = (0..rows.count()).filter(|&row| has_gap[row]).collect();
        Some(Self { stand_ins: &schema.stand_ins, by_feature, rows, turns })
    }

    /// The features that a row lacks.
    pub fn features_of(&self, row: usize) -> impl Iterator<Item = usize> {
        let lacking = self.by_feature.iter().filter(move |(_, rows)| rows.binary_search(&row).is_ok());
        lacking.map(|&(feature, _)| feature)
    }

    /// Calls `visit` with those of `all` rows that have gaps, once for each filling.
    pub fn for_each_filling(&self, all: &Rows, mut visit: impl FnMut(&Rows)) {
        let mut part = all.subset(|row| self.rows.binary_search(&row).is_ok());
        for turn in 0..self.turns {
            part.fill_gaps(
                self.by_feature.iter().map(|&(feature, _)| (feature, self.stand_ins[feature][turn])),
            );
            visit(&part);
        }
    }
}

impl Forecaster<'_> {
    /// Gaps that training lacked, in features that the trees use, are counted in `omissions`.
    pub fn outlook(&self, rows: &Rows, omissions: &mut Omissions) -> Outlook {
        let classes = self.model.schema.classes.len();
        if classes <= 2 {
            let forecasts = self.mixed(rows, omissions, |rows| self.apply(rows));
            let chances =
                forecasts.iter().filter(|_| classes == 2).flat_map(|own| [1.0 - own.mean, own.mean]);
            return Outlook { probabilities: chances.collect(), forecasts };
        }
        let by_row = |rows: &Rows| {
            let by_class = self.probabilities(rows);
            let of_row = |row| by_class[row..].iter().step_by(rows.count()).copied().map(Forecast::of_chance);
            Vec::from_iter((0..rows.count()).flat_map(of_row))
        };
        let probabilities =
            Vec::from_iter(self.mixed(rows, omissions, by_row).iter().map(|class| class.mean));
        let likeliest = |row: &[f64]| Forecast::of_chance(row.iter().copied().fold(0.0, f64::max));
        Outlook { forecasts: probabilities.chunks(classes).map(likeliest).collect(), probabilities }
    }

    /// What `apply` gives each row, one or more forecasts, with those of rows that have such gaps mixed.
    fn mixed(
        &self,
        rows: &Rows,
        omissions: &mut Omissions,
        apply: impl Fn(&Rows) -> Vec<Forecast>,
    ) -> Vec<Forecast> {
        let mut forecasts = apply(rows);
        let Some(gaps) = Gaps::of(rows, &self.complete_features, &self.model.schema) else {
            return forecasts;
        };
        for &(feature, ref positions) in &gaps.by_feature {
            // Unknown words are gaps too, but are counted as such words.
            let values = rows.column(feature);
            let cells = positions.iter().filter(|&&row| values[row].is_nan()).count();
            omissions.add_cells(feature, Cause::Gap, "", cells as u64);
        }
        let width = forecasts.len() / rows.count();
        let mut mixtures = vec![Mixture::default(); gaps.rows.len() * width];
        gaps.for_each_filling(rows, |filled| {
            mixtures.iter_mut().zip(apply(filled)).for_each(|(mixture, own)| mixture.add(own));
        });
        let positions = gaps.rows.iter().flat_map(|row| row * width..(row + 1) * width);
        positions.zip(mixtures).for_each(|(at, mixture)| forecasts[at] = mixture.forecast());
        forecasts
    }
}

/// Forecasts of equal weight. No square is taken, so that they may be of any size.
#[derive(Clone, Copy, Default)]
struct Mixture {
    count: f64,
    mean: f64,
    /// The root of the sum of their variances and of their squared distances from `mean`.
    spread: f64,
}

impl Mixture {
    fn add(&mut self, forecast: Forecast) {
        let distance = forecast.mean - self.mean;
        let share = (self.count / (self.count + 1.0)).sqrt();
        self.count += 1.0;
        self.mean += distance / self.count;
        self.spread = libm::hypot(self.spread, libm::hypot(forecast.sd, distance * share));
    }

    fn forecast(self) -> Forecast {
        Forecast { mean: self.mean, sd: self.spread / self.count.sqrt() }
    }
}
