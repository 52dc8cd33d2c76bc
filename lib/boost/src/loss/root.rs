//! What a custom loss leaves to be found: its best constant, and a curvature where it has none.

use muster_collective::Collective;

use super::{Derivatives, Loss};
use crate::{Rows, exact};

/// The constant at which the gradients sum to zero. It is bracketed and then bisected, which needs no hessian.
pub fn best_constant(loss: &dyn Loss, rows: &Rows, collective: &dyn Collective) -> f64 {
    let [mut gradients, mut hessians] = [(); 2].map(|()| vec![0.0; rows.count()]);
    // The mean gradient as a share of its size, unless it is not finite.
    let mut slope = |at: f64| {
        loss.differentiate(
            &vec![at; rows.count()],
            collective,
            Derivatives { gradients: &mut gradients, hessians: &mut hessians },
        );
        let size = f64::from_bits(exact::largest(&gradients, collective) as u64);
        size.is_finite().then(|| exact::mean(&gradients, collective) / size.max(f64::MIN_POSITIVE))
    };
    let mean = loss.link().sum(exact::weighted_mean(rows.targets(), rows.weights(), collective));
    let Some((mut near, first)) = [mean, 0.0, 1.0].into_iter().find_map(|at| Some((at, slope(at)?))) else {
        return mean;
    };
    if first.abs() < 1e-13 {
        return near;
    }
    // The loss falls in this direction up to `near`, and is undefined or rises at `far`.
    let mut is_past = |at: f64| slope(at).is_none_or(|slope| slope * first <= 0.0);
    let (origin, mut stride, mut far) =
        (near, -first.signum() * if near == 0.0 { 1.0 } else { near.abs() / 4.0 }, None);
    for _ in 0..40 {
        if is_past(near + stride) {
            far = Some(near + stride);
            break;
        }
        (near, stride) = (near + stride, 4.0 * stride);
    }
    let Some(mut far) = far else { return origin };
    for _ in 0..44 {
        let middle = near.midpoint(far);
        *if is_past(middle) { &mut far } else { &mut near } = middle;
    }
    near
}

/// Where a hessian is not positive, a Newton step would be endless. Such a row gets the curvature of the
/// parabola that has its gradient and its minimum at the target, as in reweighted least squares.
pub fn mend_curvature(
    out: Derivatives,
    predictions: &[f64],
    (rows, link): (&Rows, crate::Link),
    collective: &dyn Collective,
) {
    if !collective.any(out.hessians.iter().any(|&hessian| hessian <= 0.0)) {
        return;
    }
    let distance = |(&prediction, &target): (&f64, &f64)| (link.sum(target) - prediction).abs();
    let distances: Vec<f64> = predictions.iter().zip(rows.targets()).map(distance).collect();
    // A row that is nearly on its target must not pin its whole leaf.
    let least = (exact::mean(&distances, collective) / 4.0).max(f64::MIN_POSITIVE);
    for ((hessian, gradient), distance) in out.hessians.iter_mut().zip(&*out.gradients).zip(distances) {
        if *hessian <= 0.0 {
            *hessian = gradient.abs() / distance.max(least);
        }
    }
}
