//! How good forecasts were.

use muster_collective::Collective;
use rayon::prelude::*;
use serde::Serialize;

use crate::exact::{self, PASS_ROWS};
use crate::{Forecast, Law};

/// The levels between which a forecast's central 90% interval lies.
const INTERVAL: [f64; 2] = [0.05, 0.95];

/// Means over the rows of all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// The root of the mean squared error of the means.
    pub rmse: f64,
    /// The continuous ranked probability score, in the target's units.
    pub crps: f64,
    /// The share of targets inside their central 90% interval.
    pub coverage: f64,
}

/// Collects forecasts beside their targets.
#[derive(Default)]
pub struct Scorer {
    errors: Vec<f64>,
    crps: Vec<f64>,
    hits: Vec<f64>,
}

impl Scorer {
    /// Adds a forecast for each target.
    pub fn add<'a>(&mut self, law: impl Into<Law<'a>>, forecasts: &[Forecast], targets: &[f64]) {
        let distribution = law.into();
        let rows = || (forecasts, targets).into_par_iter().with_min_len(PASS_ROWS / 8);
        let [low, high] = INTERVAL.map(|level| distribution.quantile_function(level));
        self.errors.par_extend(rows().map(|(forecast, target)| forecast.mean - target));
        self.crps.par_extend(rows().map(|(&forecast, &target)| distribution.crps(forecast, target)));
        self.hits.par_extend(
            rows().map(|(&forecast, target)| f64::from((low(forecast)..=high(forecast)).contains(target))),
        );
    }

    /// How many rows this rank has added.
    pub fn rows(&self) -> usize {
        self.errors.len()
    }

    /// The score of what all ranks have added.
    pub fn score(&self, collective: &dyn Collective) -> Score {
        Score {
            rmse: exact::root_mean_square(&self.errors, collective),
            crps: exact::mean(&self.crps, collective),
            coverage: exact::mean(&self.hits, collective),
        }
    }
}
