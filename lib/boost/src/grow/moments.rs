//! The mean and the variance of a leaf's step, as PGBM approximates them.
//!
//! A leaf's gradients and hessians are taken as samples, with means g and h, variances Vg and Vh and
//! covariance C. With D = h + λ/n, a Taylor series of g/D gives
//!
//! ```text
//! mean     = g/D − C/D² + g·Vh/D³
//! variance = Vg/D² + g²·Vh/D⁴ − 2g·C/D³
//! ```

use super::gradients::{Packing, Sums};
use crate::Settings;
use crate::model::Leaf;

/// A leaf's sums of gradient², hessian² and gradient × hessian. The last two are not kept for a hessian of 1.
pub type Squares = [i128; 3];

/// Adds each row's products to its leaf's squares.
#[inline(always)]
pub fn add_squares<const LANES: usize>(
    packing: &Packing,
    cells: &[[i64; LANES]],
    labels: &[u16],
    squares: &mut [Squares],
) {
    let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
    for (&cell, &leaf) in cells.iter().zip(labels) {
        let (Sums { gradient, hessian, .. }, squares) =
            (packing.unpack(cell), &mut squares[usize::from(leaf)]);
        squares[0] += product(gradient, gradient);
        if LANES == 2 && packing.hessian_scale.is_some() {
            squares[1] += product(hessian, hessian);
            squares[2] += product(gradient, hessian);
        }
    }
}

pub fn leaf(sums: Sums, squares: Squares, packing: &Packing, settings: &Settings) -> Leaf {
    let hessian_scale = packing.hessian_scale.unwrap_or(1.0);
    let n = sums.rows as f64;
    let (g, d) = (sums.gradient as f64 / n, (sums.hessian as f64 + settings.reg_lambda * hessian_scale) / n);
    if sums.rows == 0 || d == 0.0 {
        return Leaf::default();
    }
    // In integers the difference is exact, however far the mean lies from zero.
    let covariance = |products: i128, a: i64, b: i64| {
        (i128::from(sums.rows) * products - i128::from(a) * i128::from(b)) as f64 / (n * (n - 1.0).max(1.0))
    };
    let vg = covariance(squares[0], sums.gradient, sums.gradient);
    let (vh, c) = match packing.hessian_scale {
        Some(_) => (
            covariance(squares[1], sums.hessian, sums.hessian),
            covariance(squares[2], sums.gradient, sums.hessian),
        ),
        None => (0.0, 0.0),
    };
    let ratio = g / d;
    let mean = ratio + (ratio * vh - c) / (d * d);
    let variance = (vg + ratio * ratio * vh - 2.0 * ratio * c) / (d * d);
    let in_target_units =
        |steps: f64| settings.learning_rate * steps * hessian_scale / packing.gradient_scale;
    Leaf { step: -in_target_units(mean), spread: in_target_units(variance.max(0.0).sqrt()) }
}
