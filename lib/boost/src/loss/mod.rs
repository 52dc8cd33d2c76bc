//! What the trees minimise.

mod command;
mod custom;
mod expression;
mod groups;
mod hierarchy;
mod objective;
mod pointwise;
mod root;
#[cfg(test)]
mod tests;

use muster_collective::Collective;
use rayon::prelude::*;

pub use expression::Expression;
pub use hierarchy::Level;
pub use objective::Objective;
pub use pointwise::Pointwise;

use crate::exact::{self, PASS_ROWS};
use crate::{Error, Link};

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
/// must not depend on how the rows are divided. A prediction is the sum of a row's leaves, before the link.
pub trait Loss {
    /// The prediction before the first tree.
    fn start(&self, collective: &dyn Collective) -> f64;

    /// Its derivatives with respect to `predictions`, with the rows' weights applied.
    fn differentiate(&self, predictions: &[f64], collective: &dyn Collective, out: Derivatives);

    /// Whether its curvature is no safe guide to the length of a step, so that each tree's steps are tried first.
    fn is_tried(&self) -> bool {
        false
    }

    /// If it [is tried](Loss::is_tried): its gradients, in a unit that stays the same from call to call.
    fn slopes(&self, _predictions: &[f64], _collective: &dyn Collective) -> Vec<f64> {
        Vec::new()
    }

    /// Whether each row's gradient is its prediction less a constant, and so its hessian 1. Training is
    /// then much faster.
    fn has_unit_hessian(&self) -> bool {
        false
    }

    /// If it is a built-in loss, which a GPU can differentiate by itself: which one, and the targets.
    fn pointwise(&self) -> Option<(Pointwise, &[f64])> {
        None
    }

    /// The rows' weights, unless all are 1. Each is above 0.
    fn weights(&self) -> Option<&[f64]> {
        None
    }

    /// The scale of its predictions.
    fn link(&self) -> Link {
        Link::Identity
    }

    /// If its best constant is a quantile of the residuals: that level, and the targets. Such a loss has no
    /// curvature, so its gradients choose the splits, and each leaf then takes that quantile.
    fn quantile(&self) -> Option<(f64, &[f64])> {
        None
    }

    /// What early stopping follows, lower being better; `None` for the RMSE of the means.
    fn measure(&self, _predictions: &[f64], _collective: &dyn Collective) -> Option<f64> {
        None
    }

    /// Tells of a failure since the last call. After one, results mean nothing.
    fn check(&self) -> Result<(), Error> {
        Ok(())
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
