//! PGBM's search for the family and the tree correlation with the least CRPS on validation rows.

use muster_collective::Collective;
use rayon::prelude::*;

use super::division;
use crate::model::Variance;
use crate::{Distribution, Forecast, Law, Model, Rows, Simd, exact};

/// More rows would hardly change the choice, and each costs 210 scores.
const MOST_ROWS: u64 = 5000;

/// Gives `model` the best of them for `judge`, which is the model itself or its backtest. A calibrated model keeps
/// its learnt shape unless a family beats it. Ties go to the first.
pub fn choose(
    model: Model,
    judge: Option<&Model>,
    rows: &Rows,
    (seed, simd): (u64, Simd),
    collective: &dyn Collective,
) -> Model {
    let (rows, mut judge) =
        (division::thinned(rows.clone(), MOST_ROWS, seed, collective), judge.unwrap_or(&model).clone());
    let crps = |law: Law<'_>, forecasts: &[Forecast]| {
        let scores: Vec<f64> = forecasts
            .par_iter()
            .zip(rows.targets())
            .map(|(&forecast, &target)| law.crps(forecast, target))
            .collect();
        exact::weighted_mean(&scores, rows.weights(), collective)
    };
    let grid = (-10..10).map(|step| f64::from(step) / 50.0).filter(|_| model.variance == Variance::Leaves);
    let mut best = (crps(judge.law(), &judge.forecast(&rows.dataset, simd)), None);
    for correlation in [model.tree_correlation].into_iter().chain(grid) {
        judge.tree_correlation = correlation;
        let forecasts = judge.forecast(&rows.dataset, simd);
        for family in Distribution::ALL {
            let score = crps(family.into(), &forecasts);
            if score < best.0 {
                best = (score, Some((family, correlation)));
            }
        }
    }
    match best.1 {
        Some((family, tree_correlation)) if model.variance != Variance::Binary => {
            Model { tree_correlation, ..model.with_family(family) }
        }
        _ => model,
    }
}
