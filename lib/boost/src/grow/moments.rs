//! The mean and the variance of a leaf's step, as PGBM approximates them.
//!
//! A leaf's gradients and hessians are taken as samples, with means g and h, variances Vg and Vh and
//! covariance C. With D = h + λ/n, the step is Newton's, g/D, and to first order its variance is
//!
//! ```text
//! Vg/D² + g²·Vh/D⁴ − 2g·C/D³
//! ```
//!
//! PGBM adds second-order terms to the step. They estimate the mean of the rows' own steps, which is not where
//! the loss is least: with them, weights would cancel out, and a gamma model would converge to a biased mean.

use super::gradients::{Packing, Sums};
use crate::FitSettings;
use crate::model::{Growth, Leaf, Split};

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
        if LANES > 1 && packing.hessian_scale.is_some() {
            squares[1] += product(hessian, hessian);
            squares[2] += product(gradient, hessian);
        }
    }
}

pub fn leaf(sums: Sums, squares: Squares, packing: &Packing, settings: &FitSettings) -> Leaf {
    let hessian_scale = packing.hessian_scale.unwrap_or(1.0);
    let n = sums.rows as f64;
    let (g, d) = (sums.gradient as f64 / n, (sums.hessian as f64 + settings.penalty * hessian_scale) / n);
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
    let (mean, variance) = (g / d, variance_of_step(g, d, [vg, vh, c]));
    let in_target_units =
        |steps: f64| settings.learning_rate * steps * hessian_scale / packing.gradient_scale;
    Leaf { step: -in_target_units(mean), spread: in_target_units(variance.max(0.0).sqrt()) }
}

fn variance_of_step(g: f64, d: f64, [vg, vh, c]: [f64; 3]) -> f64 {
    let ratio = g / d;
    (vg + ratio * ratio * vh - 2.0 * ratio * c) / (d * d)
}

/// A leaf's sums where rows have weights, in any one unit of gradient: of w, wg, wh, wg², wh² and wgh.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub rows: f64,
    pub sums: [f64; 6],
}

impl Spread {
    /// The standard deviation of the step, as if each row were repeated by its weight.
    pub fn of_step(self, lambda: f64) -> f64 {
        let [n, g, h, gg, hh, gh] = self.sums;
        // Weights below 1 are no repeats, and one row's share is taken off.
        let freedom = n - (n / self.rows).min(1.0);
        let variance = variance_of_step(
            g / n,
            (h + lambda) / n,
            [gg - g * g / n, hh - h * h / n, gh - g * h / n].map(|sum| sum / freedom),
        );
        if freedom > 1e-9 * n && variance.is_finite() { variance.max(0.0).sqrt() } else { 0.0 }
    }
}

/// The record of a tree's growth, from its leaves alone.
pub fn growth(
    splits: &[Split],
    mut sums: Vec<Sums>,
    squares: &[Squares],
    packing: &Packing,
    settings: &FitSettings,
) -> Growth {
    let rows = Vec::from_iter(sums.iter().map(|sums| sums.rows as u64));
    let mean_square = squares.iter().map(|squares| squares[0]).sum::<i128>() as f64
        / rows.iter().sum::<u64>().max(1) as f64;
    let hessian_scale = packing.hessian_scale.unwrap_or(1.0);
    let score = |sums: Sums| {
        let gradient = sums.gradient as f64;
        gradient * gradient / (sums.hessian as f64 / hessian_scale + settings.penalty).max(1e-200)
    };
    let mut gains = vec![0.0; splits.len()];
    for (at, split) in splits.iter().enumerate().rev() {
        let (passing, failing) = (sums[split.leaf], sums[at + 1]);
        sums[split.leaf] = passing + failing;
        let gain = (score(passing) + score(failing) - score(passing + failing)) / mean_square.max(1e-200);
        gains[at] = gain.clamp(0.0, f32::MAX.into()) as f32;
    }
    Growth { gradient: mean_square.sqrt() / packing.gradient_scale, gains, rows }
}
