//! How good forecasts were.

use muster_collective::Collective;
use rayon::prelude::*;
use serde::Serialize;

use crate::exact::{self, PASS_ROWS, SMALL_BITS};
use crate::{Forecast, Law, Rows};

/// The share of the targets that a forecast's central interval should hold, by default.
pub const COVERAGE: f64 = 0.9;
/// The bits of an error, of half its square, and of a weight. Their products leave room for 2⁴⁰ rows in 128.
const LIMB_BITS: i32 = 43;
const WEIGHT_BITS: i32 = 40;

/// Means over the rows of all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// The root of the mean squared error of the means.
    pub rmse: f64,
    /// The continuous ranked probability score, in the target's units.
    pub crps: f64,
    /// The share of targets inside their central interval, which is of 90% by default.
    pub coverage: f64,
}

impl Score {
    /// That of the `forecasts` of all ranks' `rows`.
    pub(crate) fn of(law: Law, forecasts: &[Forecast], rows: &Rows, collective: &dyn Collective) -> Self {
        let mut scorer = Scorer::covering(COVERAGE);
        scorer.add(law, forecasts, &rows.targets, rows.weights());
        scorer.score(collective)
    }
}

/// Collects forecasts beside their targets.
#[derive(Default)]
pub struct Scorer {
    interval: [f64; 2],
    errors: Vec<f64>,
    crps: Vec<f64>,
    hits: Vec<f64>,
    weights: Vec<f64>,
}

impl Scorer {
    /// One whose coverage is of the central interval that should hold `share` of the targets.
    pub fn covering(share: f64) -> Self {
        // Rounded, so that 0.9 gives just 0.05 and 0.95.
        let tail = ((1.0 - share) * 0.5e15).round().max(1.0) / 1e15;
        Self { interval: [tail, 1.0 - tail], ..Self::default() }
    }

    /// Adds a forecast for each target. A weight of 2 gives the same bits as the row twice, and one of 0 as no row.
    pub fn add(&mut self, law: Law, forecasts: &[Forecast], targets: &[f64], weights: Option<&[f64]>) {
        let first = self.rows();
        let rows = || (forecasts, targets).into_par_iter().with_min_len(PASS_ROWS / 8);
        let [low, high] = self.interval.map(|level| law.quantile_function(level));
        self.errors.par_extend(rows().map(|(forecast, target)| forecast.mean - target));
        self.crps.par_extend(rows().map(|(&forecast, &target)| law.crps(forecast, target)));
        self.hits.par_extend(
            rows().map(|(&forecast, target)| f64::from((low(forecast)..=high(forecast)).contains(target))),
        );
        self.weights.resize(self.errors.len(), 1.0);
        for (row, &weight) in (first..).zip(weights.unwrap_or_default()) {
            self.weights[row] = weight;
            if weight == 0.0 {
                // Its size must not set the scale of the sums.
                (self.errors[row], self.crps[row]) = (0.0, 0.0);
            }
        }
    }

    /// How many rows this rank has added.
    pub fn rows(&self) -> usize {
        self.errors.len()
    }

    /// The score of what all ranks have added.
    pub fn score(&self, collective: &dyn Collective) -> Score {
        let scale_of = |values: &[f64], bits| exact::scale_for(exact::largest(values, collective), bits);
        let weight_scale = scale_of(&self.weights, WEIGHT_BITS);
        let mean = |values: &[f64]| {
            let scale = scale_of(values, SMALL_BITS);
            self.mean_of_terms(values, weight_scale, collective, |value| exact::round(value * scale).into())
                / scale
        };
        let scale = scale_of(&self.errors, LIMB_BITS);
        let square = |error: f64| i128::from(exact::round(error * scale)).pow(2);
        Score {
            rmse: self.mean_of_terms(&self.errors, weight_scale, collective, square).sqrt() / scale,
            crps: mean(&self.crps),
            coverage: mean(&self.hits),
        }
    }

    /// A weighted mean of integers, summed in two limbs and divided the long way.
    fn mean_of_terms(
        &self,
        values: &[f64],
        weight_scale: f64,
        collective: &dyn Collective,
        term: impl Fn(f64) -> i128 + Sync,
    ) -> f64 {
        let add =
            |sums: [i128; 3], more: [i128; 3]| [sums[0] + more[0], sums[1] + more[1], sums[2] + more[2]];
        let products = |(&value, &weight): (&f64, &f64)| {
            let (term, weight) = (term(value), i128::from(exact::round(weight * weight_scale)));
            [weight * (term >> LIMB_BITS), weight * (term & ((1 << LIMB_BITS) - 1)), weight]
        };
        let mut sums = (values.par_chunks(PASS_ROWS).zip(self.weights.par_chunks(PASS_ROWS)))
            .map(|(values, weights)| values.iter().zip(weights).map(products).fold([0; 3], add))
            .reduce(|| [0; 3], add);
        collective.sum_wide(&mut sums);
        let [high, low, weight] = [sums[0], sums[1], sums[2].max(1)];
        let rest = ((high % weight) << LIMB_BITS) + low;
        (((high / weight) << LIMB_BITS) + rest / weight) as f64 + (rest % weight) as f64 / weight as f64
    }
}

#[cfg(test)]
mod tests {
    use muster_collective::Solo;

    use super::*;
    use crate::Distribution::Normal;

    #[test]
    fn a_weight_acts_as_so_many_copies_in_any_unit() {
        for unit in [1e-280, 1.0, 1e280] {
            let forecasts = [0.3, -1.1, 2.9, 1e9].map(|mean| Forecast { mean: mean * unit, sd: unit });
            let (targets, weights) = ([0.7, 0.9, 3.1, 0.0].map(|target| target * unit), [2.0, 1.0, 3.0, 0.0]);
            let (mut weighted, mut copied) = (Scorer::covering(COVERAGE), Scorer::covering(COVERAGE));
            weighted.add(Law::Family(Normal), &forecasts, &targets, Some(&weights));
            for row in [2, 0, 2, 1, 0, 2] {
                copied.add(Law::Family(Normal), &forecasts[row..=row], &targets[row..=row], None);
            }
            let score = weighted.score(&Solo);
            assert_eq!(score, copied.score(&Solo));
            assert_eq!(score.rmse, exact::root_mean_square(&copied.errors, None, &Solo));
            assert_eq!((score.crps, score.coverage), (exact::mean(&copied.crps, &Solo), 5.0 / 6.0));
        }
    }

    #[test]
    fn a_share_gives_round_levels() {
        assert_eq!([0.9, 0.8].map(|share| Scorer::covering(share).interval), [[0.05, 0.95], [0.1, 0.9]]);
    }
}
