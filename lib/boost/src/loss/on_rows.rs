//! What every loss gives the trees, and the built-in ones in that form.

use muster_collective::Collective;
use rayon::prelude::*;

use super::Pointwise;
use crate::exact::{self, PASS_ROWS};
use crate::{Error, Link, Rows, quantiles};

/// Where a loss writes its derivatives: one of each for each of this rank's rows.
pub struct Derivatives<'a> {
    /// Among many classes, the one that they are for. The predictions are then its probabilities.
    pub class: usize,
    /// The first derivatives.
    pub gradients: &'a mut [f64],
    /// The second ones, which may not be negative. Empty for a loss whose hessian is 1.
    pub hessians: &'a mut [f64],
}

/// A loss over the rows of one table as the trees see it.
///
/// All ranks call it together, each with all of its rows, so rows may be coupled across ranks. Its results
/// must not depend on how the rows are divided. A prediction is the sum of a row's leaves, before the link.
pub trait LossOnRows: Sync {
    fn rows(&self) -> &Rows;

    /// The prediction before the first tree.
    fn start(&self, collective: &dyn Collective) -> Result<f64, Error>;

    /// If it has a sum for each of many classes: those before the first tree.
    fn class_starts(&self, _: &dyn Collective) -> Vec<f64> {
        Vec::new()
    }

    /// Its derivatives with respect to `predictions`, with the rows' weights applied.
    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
        out: Derivatives,
    ) -> Result<(), Error>;

    /// Whether its curvature is no safe guide to the length of a step, so that each tree's steps are tried first.
    fn needs_trial_steps(&self) -> bool {
        false
    }

    /// If it needs trial steps: its gradients, in a unit that stays the same from call to call.
    fn slopes(&self, _predictions: &[f64], _: &dyn Collective) -> Result<Vec<f64>, Error> {
        Ok(Vec::new())
    }

    /// Whether each row's gradient is its prediction less a constant, and so its hessian 1. Training is
    /// then much faster.
    fn has_unit_hessian(&self) -> bool {
        self.built_in() == Some(Pointwise::Squared) && self.rows().weights.is_none()
    }

    /// Which built-in loss it is, if any. A GPU can differentiate those by itself.
    fn built_in(&self) -> Option<Pointwise> {
        None
    }

    /// The scale of its predictions.
    fn link(&self) -> Link {
        self.built_in().map_or(Link::Identity, Pointwise::link)
    }

    /// What early stopping follows, lower being better; `None` for the RMSE of the means. Of many classes, the
    /// predictions of each follow those of the last.
    fn measure(&self, _predictions: &[f64], _: &dyn Collective) -> Result<Option<f64>, Error> {
        Ok(None)
    }
}

/// A [`Pointwise`] loss on some rows.
pub struct BuiltIn<'a> {
    pub loss: Pointwise,
    pub rows: &'a Rows,
}

impl LossOnRows for BuiltIn<'_> {
    fn rows(&self) -> &Rows {
        self.rows
    }

    fn start(&self, collective: &dyn Collective) -> Result<f64, Error> {
        let (targets, weights) = (&self.rows.targets, self.rows.weights());
        Ok(match self.loss.level().or(matches!(self.loss, Pointwise::Huber(_)).then_some(0.5)) {
            Some(level) => quantiles::quantile(targets, weights, level, collective),
            None => self.link().sum(exact::weighted_mean(targets, weights, collective)),
        })
    }

    fn differentiate(&self, predictions: &[f64], _: &dyn Collective, out: Derivatives) -> Result<(), Error> {
        let Self { loss, rows: Rows { targets, weights, .. } } = *self;
        let weights = weights.as_deref();
        if self.has_unit_hessian() {
            let rows = (out.gradients, predictions, targets).into_par_iter().with_min_len(PASS_ROWS);
            rows.for_each(|(gradient, prediction, target)| *gradient = prediction - target);
            return Ok(());
        }
        let rows = (out.gradients, out.hessians, predictions, targets).into_par_iter().enumerate();
        rows.with_min_len(PASS_ROWS / 4).for_each(|(row, (gradient, hessian, &prediction, &target))| {
            let (slope, curvature) = loss.derivatives(prediction, target);
            let weight = weights.map_or(1.0, |weights| weights[row]);
            (*gradient, *hessian) = (weight * slope, weight * curvature);
        });
        Ok(())
    }

    fn built_in(&self) -> Option<Pointwise> {
        Some(self.loss)
    }

    fn measure(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<f64>, Error> {
        let loss = self.loss;
        let rows = (predictions, &self.rows.targets).into_par_iter().with_min_len(PASS_ROWS / 4);
        Ok((loss != Pointwise::Squared).then(|| {
            let values: Vec<f64> =
                rows.map(|(&prediction, &target)| loss.value(prediction, target).min(f64::MAX)).collect();
            exact::weighted_mean(&values, self.rows.weights(), collective)
        }))
    }
}
