//! What the trees minimise.

use muster_collective::Collective;
use rayon::prelude::*;

use crate::exact::{self, PASS_ROWS};

/// Where a loss writes its derivatives: one of each for each of this rank's rows.
pub struct Derivatives<'a> {
    /// The first derivatives.
    pub gradients: &'a mut [f64],
    /// The second ones, which may not be negative. Empty for a loss whose hessian is 1.
    pub hessians: &'a mut [f64],
}

/// A loss over the rows of one table, which holds their targets and whatever else it needs of them.
///
/// All ranks call it together, each with all of its rows, so rows may be coupled across ranks. Its results
/// must not depend on how the rows are divided.
pub trait Loss {
    /// The prediction before the first tree.
    fn start(&self, collective: &dyn Collective) -> f64;

    /// Its derivatives with respect to `predictions`.
    fn differentiate(&self, predictions: &[f64], collective: &dyn Collective, out: Derivatives);

    /// Whether each row's gradient is its prediction less a constant, and so its hessian 1. Training is
    /// then much faster.
    fn has_unit_hessian(&self) -> bool {
        false
    }
}

/// Half the squared distance from each row's target.
pub struct SquaredError<'a>(pub &'a [f64]);

impl Loss for SquaredError<'_> {
    fn start(&self, collective: &dyn Collective) -> f64 {
        exact::mean(self.0, collective)
    }

    fn differentiate(&self, predictions: &[f64], _: &dyn Collective, out: Derivatives) {
        let rows = (out.gradients, predictions, self.0).into_par_iter().with_min_len(PASS_ROWS);
        rows.for_each(|(gradient, prediction, target)| *gradient = prediction - target);
    }

    fn has_unit_hessian(&self) -> bool {
        true
    }
}
