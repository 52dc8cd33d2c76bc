//! Forecasts for rows that lack a value which every training row had.
//!
//! The trees have learnt nothing about such a gap, and would give it one side's mean with that side's narrow
//! spread. So the model keeps a few of the feature's quantiles, the row is forecast with each in the gap, and its
//! forecast is their mixture, which is as wide as not knowing the value makes it.

use muster_cpu::Simd;

use super::{Forecast, Model};
use crate::data::{Cause, Omissions, Rows};

impl Model {
    /// A forecast for each row. Gaps that training lacked, in features that the trees use, are counted in `omissions`.
    pub(crate) fn forecast_rows(&self, rows: &Rows, simd: Simd, omissions: &mut Omissions) -> Vec<Forecast> {
        let mut forecasts = self.apply(rows, simd);
        let stand_ins = &self.schema.stand_ins;
        let complete =
            (0..stand_ins.len().min(rows.features())).filter(|&feature| !stand_ins[feature].is_empty());
        let gaps = complete.map(|feature| (feature, rows.gaps(feature)));
        let mut gaps = Vec::from_iter(gaps.filter(|(_, positions)| !positions.is_empty()));
        if !gaps.is_empty() {
            let uses = self.uses_of_features();
            gaps.retain(|&(feature, _)| uses[feature] > 0);
        }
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
        let mut part = rows.subset(|row| has_gap[row]);
        let mut mixtures = vec![Mixture::default(); part.count()];
        let fillings =
            |turn: usize| gaps.iter().map(move |&(feature, _)| (feature, stand_ins[feature][turn]));
        for turn in 0..turns {
            part.fill_gaps(fillings(turn));
            mixtures.iter_mut().zip(self.apply(&part, simd)).for_each(|(mixture, own)| mixture.add(own));
        }
        let positions = (0..rows.count()).filter(|&row| has_gap[row]);
        positions.zip(mixtures).for_each(|(row, mixture)| forecasts[row] = mixture.forecast());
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
