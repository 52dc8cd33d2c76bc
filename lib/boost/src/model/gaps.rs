//! Forecasts for rows that lack a value which every training row had.
//!
//! The trees have learnt nothing about such a gap, and would give it one side's mean with that side's narrow
//! spread. So the model keeps a few of the feature's quantiles, the row is forecast with each in the gap, and its
//! forecast is their mixture, which is as wide as not knowing the value makes it.

use std::collections::BTreeSet;

use super::{Forecast, Forecaster};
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
        let (mut forecasts, schema) = (apply(rows), &self.model.schema);
        let stand_ins = &schema.stand_ins;
        let used = (0..schema.inputs()).filter(|&input| self.forest.uses(input));
        let used = BTreeSet::from_iter(used.map(|input| schema.feature_behind(input)));
        let complete =
            used.into_iter().filter(|&feature| stand_ins.get(feature).is_some_and(|own| !own.is_empty()));
        let gaps = complete.map(|feature| (feature, rows.gaps(feature)));
        let gaps = Vec::from_iter(gaps.filter(|(_, positions)| !positions.is_empty()));
        let Some(turns) = gaps.iter().map(|&(feature, _)| stand_ins[feature].len()).min() else {
            return forecasts;
        };

        let mut has_gap = vec![false; rows.count()];
        for &(feature, ref positions) in &gaps {
            positions.iter().for_each(|&row| has_gap[row] = true);
            // Unknown words are gaps too, but are counted as such words.
            let values = rows.column(feature);
            let cells = positions.iter().filter(|&&row| values[row].is_nan()).count();
            omissions.add_cells(feature, Cause::Gap, "", cells as u64);
        }
        let (mut part, width) = (rows.subset(|row| has_gap[row]), forecasts.len() / rows.count());
        let mut mixtures = vec![Mixture::default(); part.count() * width];
        let fillings =
            |turn: usize| gaps.iter().map(move |&(feature, _)| (feature, stand_ins[feature][turn]));
        for turn in 0..turns {
            part.fill_gaps(fillings(turn));
            mixtures.iter_mut().zip(apply(&part)).for_each(|(mixture, own)| mixture.add(own));
        }
        let positions = (0..forecasts.len()).filter(|&at| has_gap[at / width]);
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
