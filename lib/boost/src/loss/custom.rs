//! Makes a user's loss safe to take Newton steps on, whatever its units and however little it bends.

use std::cell::RefCell;

use muster_collective::Collective;
use rayon::prelude::*;

use super::{Derivatives, Loss, root};
use crate::exact::{self, PASS_ROWS};
use crate::{Error, Link, Rows};

/// A loss aims at the targets if at most this share of its gradients point away from them.
const STRAY_SHARE: f64 = 0.01;

/// The user's part: a formula or a program.
pub trait Bare {
    /// Its derivatives as they are, with the rows' weights applied. A hessian may be 0 or negative.
    fn differentiate(&self, predictions: &[f64], collective: &dyn Collective, out: Derivatives);

    /// Each row's weighted loss, if it tells them.
    fn values(&self, predictions: &[f64], collective: &dyn Collective) -> Option<Vec<f64>>;

    /// Is told the first prediction.
    fn begin(&self, _start: f64, _collective: &dyn Collective) {}

    /// As [`Loss::check`].
    fn check(&self) -> Result<(), Error>;
}

/// A [`Bare`] loss whose derivatives are in units of a typical row's curvature, as those of squared error are.
pub struct Custom<'a, B> {
    bare: B,
    link: Link,
    rows: &'a Rows,
    /// The step of one tree is tried where the next one starts, and a program should not be asked twice.
    last: RefCell<Option<Evaluation>>,
}

struct Evaluation {
    predictions: Vec<f64>,
    gradients: Vec<f64>,
    hessians: Vec<f64>,
}

impl<'a, B: Bare> Custom<'a, B> {
    pub fn new(bare: B, link: Link, rows: &'a Rows) -> Self {
        Self { bare, link, rows, last: None.into() }
    }

    fn with_bare_derivatives<T>(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
        take: impl FnOnce(&Evaluation) -> T,
    ) -> T {
        let mut last = self.last.borrow_mut();
        if collective.any(last.as_ref().is_none_or(|last| last.predictions != predictions)) {
            *last = None;
        }
        take(last.get_or_insert_with(|| {
            let [mut gradients, mut hessians] = [(); 2].map(|()| vec![0.0; predictions.len()]);
            let out = Derivatives { gradients: &mut gradients, hessians: &mut hessians };
            self.bare.differentiate(predictions, collective, out);
            Evaluation { predictions: predictions.to_vec(), gradients, hessians }
        }))
    }

    /// Where a hessian is tiny or negative, a Newton step flies past the target. A row gets at least the curvature
    /// of the parabola that has its gradient and its minimum at the target, as in reweighted least squares. If the
    /// loss aims elsewhere, only the rows that have no curvature get that one.
    fn mend_curvature(&self, out: &mut Derivatives, predictions: &[f64], collective: &dyn Collective) {
        let (link, rows) = (self.link, (predictions, self.rows.targets()).into_par_iter());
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

impl<B: Bare> Loss for Custom<'_, B> {
    fn start(&self, collective: &dyn Collective) -> f64 {
        let start = root::best_constant(&self.bare, self.link, self.rows, collective);
        self.bare.begin(start, collective);
        start
    }

    fn differentiate(&self, predictions: &[f64], collective: &dyn Collective, mut out: Derivatives) {
        self.with_bare_derivatives(predictions, collective, |bare| {
            out.gradients.copy_from_slice(&bare.gradients);
            out.hessians.copy_from_slice(&bare.hessians);
        });
        self.mend_curvature(&mut out, predictions, collective);
        let of_one_row = |(row, hessian): (usize, &f64)| hessian / self.rows.weight(row);
        let curvatures = Vec::from_iter(out.hessians.iter().enumerate().map(of_one_row));
        let typical = geometric_mean(&curvatures, self.rows.weights(), collective);
        out.gradients.iter_mut().chain(out.hessians).for_each(|derivative| *derivative /= typical);
    }

    fn is_tried(&self) -> bool {
        true
    }

    fn slopes(&self, predictions: &[f64], collective: &dyn Collective) -> Vec<f64> {
        self.with_bare_derivatives(predictions, collective, |bare| bare.gradients.clone())
    }

    fn weights(&self) -> Option<&[f64]> {
        self.rows.weights()
    }

    fn link(&self) -> Link {
        self.link
    }

    fn measure(&self, predictions: &[f64], collective: &dyn Collective) -> Option<f64> {
        let values = self.bare.values(predictions, collective)?;
        let mean_weight = self.rows.given_weights().map_or(1.0, |weights| exact::mean(weights, collective));
        Some((exact::mean_or_worst(&values, collective) / mean_weight).min(f64::MAX))
    }

    fn check(&self) -> Result<(), Error> {
        self.bare.check()
    }
}
