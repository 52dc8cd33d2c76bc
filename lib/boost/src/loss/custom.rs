//! A loss that a Rust program brings.

use muster_collective::Collective;
use rayon::prelude::*;

use super::guarded::{RawDerivatives, RawLoss};
use crate::exact::PASS_ROWS;
use crate::{Error, Link, Rows};

/// A loss of one row, for [`Objective::custom`](crate::Objective::custom). Training applies the rows' weights.
///
/// A prediction is the sum of a row's leaves, before the link. The loss may have any unit and need not bend, as
/// steps that go too far are shortened. The same arguments must always give the same results, on every rank.
pub trait Loss: Send + Sync {
    /// The loss itself, which early stopping follows.
    fn value(&self, prediction: f64, target: f64) -> f64;

    /// Its derivative by the prediction.
    fn gradient(&self, prediction: f64, target: f64) -> f64;

    /// Its second derivative. Where that is 0, the gradient over the distance from the target stands in.
    fn hessian(&self, _prediction: f64, _target: f64) -> f64 {
        0.0
    }

    /// How a prediction becomes a mean.
    fn link(&self) -> Link {
        Link::Identity
    }
}

/// A [`Loss`] on some rows.
pub struct EachRow<'a> {
    pub loss: &'a dyn Loss,
    pub rows: &'a Rows,
}

impl EachRow<'_> {
    fn weighted(&self, predictions: &[f64], term: impl Fn(f64, f64) -> f64 + Sync) -> Vec<f64> {
        let weight = |row: usize| self.rows.given_weights.as_ref().map_or(1.0, |weights| weights[row]);
        let rows = (0..predictions.len()).into_par_iter().with_min_len(PASS_ROWS / 4);
        rows.map(|row| weight(row) * term(predictions[row], self.rows.targets[row])).collect()
    }
}

impl RawLoss for EachRow<'_> {
    fn differentiate(&self, predictions: &[f64], _: &dyn Collective) -> Result<RawDerivatives, Error> {
        let gradients = self.weighted(predictions, |at, target| self.loss.gradient(at, target));
        let hessians = self.weighted(predictions, |at, target| self.loss.hessian(at, target));
        Ok(RawDerivatives { gradients, hessians })
    }

    fn values(&self, predictions: &[f64], _: &dyn Collective) -> Result<Option<Vec<f64>>, Error> {
        Ok(Some(self.weighted(predictions, |at, target| self.loss.value(at, target))))
    }
}
