//! Makes a user's loss safe to take Newton steps on, whatever its units and however little it bends.

use std::sync::Mutex;

use muster_collective::Collective;
use rayon::prelude::*;

use super::{Derivatives, LossOnRows};
use crate::exact::{self, PASS_ROWS};
use crate::{Error, Link, Rows};

/// A loss aims at the targets if at most this share of its gradients point away from them.
const STRAY_SHARE: f64 = 0.01;

/// The user's part: a formula, a program, or a [`Loss`](crate::Loss).
pub trait RawLoss: Sync {
    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
    ) -> Result<RawDerivatives, Error>;

    /// Each row's weighted loss, if it tells them.
    fn values(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<Vec<f64>>, Error>;

    /// Refuses a first prediction at which it is not defined.
    fn check_start(&self, _start: f64, _: &dyn Collective) -> Result<(), Error> {
        Ok(())
    }
}

/// Each row's derivatives as the user gave them, times its weight. A hessian may be 0 or negative.
#[derive(Default)]
pub struct RawDerivatives {
    pub gradients: Vec<f64>,
    pub hessians: Vec<f64>,
}

/// A [`RawLoss`] whose derivatives are in units of a typical row's curvature, as those of squared error are.
pub struct Guarded<'a, B> {
    raw: B,
    link: Link,
    rows: &'a Rows,
    /// The last predictions and their derivatives. The step of one tree is tried where the next one starts, and a
    /// program should not be asked twice.
    last: Mutex<(Vec<f64>, RawDerivatives)>,
}

impl<'a, B: RawLoss> Guarded<'a, B> {
    pub fn new(raw: B, link: Link, rows: &'a Rows) -> Self {
        Self { raw, link, rows, last: Mutex::default() }
    }

    fn with_raw_at<T>(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
        read: impl FnOnce(&RawDerivatives) -> T,
    ) -> Result<T, Error> {
        let mut last = self.last.lock().expect("a panic ends the training");
        if collective.any(last.0 != predictions) {
            // Freed first, as each is as long as the table.
            *last = Default::default();
            *last = (predictions.to_vec(), self.raw.differentiate(predictions, collective)?);
        }
        Ok(read(&last.1))
    }

    /// The constant at which the gradients sum to zero. It is bracketed and then bisected, which needs no hessian.
    fn best_constant(&self, collective: &dyn Collective) -> Result<f64, Error> {
        // The mean gradient as a share of its size, unless it is not finite.
        let slope = |at: f64| -> Result<Option<f64>, Error> {
            let gradients = self.raw.differentiate(&vec![at; self.rows.count()], collective)?.gradients;
            let size = f64::from_bits(exact::largest(&gradients, collective) as u64);
            Ok(size.is_finite().then(|| exact::mean(&gradients, collective) / size.max(f64::MIN_POSITIVE)))
        };
        let mean = self.link.sum(exact::weighted_mean(&self.rows.targets, self.rows.weights(), collective));
        let defined = [mean, 0.0, 1.0].into_iter().find_map(|at| Some((at, slope(at).transpose()?)));
        let Some((origin, first)) = defined else { return Ok(mean) };
        let first = first?;
        if first.abs() < 1e-13 {
            return Ok(origin);
        }
        // The loss falls in this direction up to `near`, and is undefined or rises at `far`.
        let is_past = |at: f64| slope(at).map(|slope| slope.is_none_or(|slope| slope * first <= 0.0));
        let mut near = origin;
        let mut stride = -first.signum() * if near == 0.0 { 1.0 } else { near.abs() / 4.0 };
        for _ in 0..40 {
            let mut far = near + stride;
            if is_past(far)? {
                for _ in 0..44 {
                    let middle = near.midpoint(far);
                    *if is_past(middle)? { &mut far } else { &mut near } = middle;
                }
                return Ok(near);
            }
            (near, stride) = (far, 4.0 * stride);
        }
        Ok(origin)
    }

    /// Where a hessian is tiny or negative, a Newton step flies past the target. A row gets at least the curvature
    /// of the parabola that has its gradient and its minimum at the target, as in reweighted least squares. If the
    /// loss aims elsewhere, only the rows that have no curvature get that one.
    fn mend_curvature(&self, out: &mut Derivatives, predictions: &[f64], collective: &dyn Collective) {
        let (link, rows) = (self.link, (predictions, &self.rows.targets).into_par_iter());
        let errors: Vec<f64> =
            rows.with_min_len(PASS_ROWS).map(|(prediction, &target)| prediction - link.sum(target)).collect();
        let is_stray = |(error, gradient): (&f64, &f64)| f64::from(error.signum() * gradient < 0.0);
        let strays = Vec::from_iter(errors.iter().zip(&*out.gradients).map(is_stray));
        let aims_at_targets = exact::mean(&strays, collective) <= STRAY_SHARE;
        let distances = Vec::from_iter(errors.iter().map(|error| error.abs()));
        // A row that is nearly on its target must not pin its whole leaf.
        let least =
            (geometric_mean(&distances, self.rows.weights(), collective) / 2.0).max(f64::MIN_POSITIVE);
        for ((hessian, gradient), distance) in out.hessians.iter_mut().zip(&*out.gradients).zip(distances) {
            if aims_at_targets || *hessian <= 0.0 {
                *hessian = hessian.max(gradient.abs() / distance.max(least));
            }
        }
    }
}

/// That of the positive `values`, which a few huge or tiny ones cannot move far; 1 if there is none.
fn geometric_mean(values: &[f64], weights: Option<&[f64]>, collective: &dyn Collective) -> f64 {
    let counts = |value: &f64| *value > 0.0 && value.is_finite();
    let log = |value: &f64| if counts(value) { libm::log(*value) } else { 0.0 };
    let logs: Vec<f64> = values.par_iter().with_min_len(PASS_ROWS / 4).map(log).collect();
    let counted = Vec::from_iter(values.iter().map(|value| f64::from(counts(value))));
    let [log, share] = [logs, counted].map(|terms| exact::weighted_mean(&terms, weights, collective));
    if share > 0.0 { libm::exp(log / share) } else { 1.0 }
}

impl<B: RawLoss> LossOnRows for Guarded<'_, B> {
    fn start(&self, collective: &dyn Collective) -> Result<f64, Error> {
        let start = self.best_constant(collective)?;
        self.raw.check_start(start, collective).map(|()| start)
    }

    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
        mut out: Derivatives,
    ) -> Result<(), Error> {
        self.with_raw_at(predictions, collective, |raw| {
            out.gradients.copy_from_slice(&raw.gradients);
            out.hessians.copy_from_slice(&raw.hessians);
        })?;
        self.mend_curvature(&mut out, predictions, collective);
        let of_one_row = |(row, hessian): (usize, &f64)| hessian / self.rows.weight(row);
        let curvatures = Vec::from_iter(out.hessians.iter().enumerate().map(of_one_row));
        let typical = geometric_mean(&curvatures, self.rows.weights(), collective);
        out.gradients.iter_mut().chain(out.hessians).for_each(|derivative| *derivative /= typical);
        Ok(())
    }

    fn needs_trial_steps(&self) -> bool {
        true
    }

    fn slopes(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Vec<f64>, Error> {
        self.with_raw_at(predictions, collective, |raw| raw.gradients.clone())
    }

    fn rows(&self) -> &Rows {
        self.rows
    }

    fn link(&self) -> Link {
        self.link
    }

    fn measure(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<f64>, Error> {
        let Some(values) = self.raw.values(predictions, collective)? else { return Ok(None) };
        let mean_weight =
            self.rows.given_weights.as_deref().map_or(1.0, |weights| exact::mean(weights, collective));
        let is_finite = exact::largest(&values, collective) < exact::size_key(f64::INFINITY);
        let mean = if is_finite { exact::mean(&values, collective) } else { f64::MAX };
        Ok(Some((mean / mean_weight).min(f64::MAX)))
    }
}
