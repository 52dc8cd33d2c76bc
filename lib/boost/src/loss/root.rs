//! The best constant of a user's loss.

use muster_collective::Collective;

use super::Derivatives;
use super::custom::Bare;
use crate::{Link, Rows, exact};

/// The constant at which the gradients sum to zero. It is bracketed and then bisected, which needs no hessian.
pub fn best_constant(loss: &dyn Bare, link: Link, rows: &Rows, collective: &dyn Collective) -> f64 {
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
    let mean = link.sum(exact::weighted_mean(rows.targets(), rows.weights(), collective));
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
