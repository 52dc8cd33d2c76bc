//! How alike two points are: a Matérn 5/2 kernel of their distance, a trend that is linear in some features, and noise.

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::Range;

use faer::{Mat, MatRef};
use muster_cpu::{Simd, dispatch};

/// Features that share a weight.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub features: Range<usize>,
    /// Whether they add to the value by themselves, and not to the distance. Such groups come last.
    pub is_trend: bool,
    /// The median of the weight's prior.
    pub usual: f64,
}

/// `exp(-x)` to 1e-12, without a branch or a call, so that loops over it are vectorised.
#[inline(always)]
fn decay(x: f64) -> f64 {
    /// Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    let x = if x < 600.0 { x } else { 600.0 };
    let shifted = ROUNDER - x * LOG2_E;
    let rest = -x - (shifted - ROUNDER) * LN_2;
    let series =
        [39_916_800.0, 3_628_800.0, 362_880.0, 40_320.0, 5_040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]
            .iter()
            .fold(0.0, |sum, factorial| sum * rest + 1.0 / factorial);
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// The kernel at a squared distance, and its derivative by the log of a length, per unit of that group's share.
#[inline(always)]
fn matern(squared_distance: f64) -> (f64, f64) {
    let r = (5.0 * if squared_distance > 0.0 { squared_distance } else { 0.0 }).sqrt();
    let decay = decay(r);
    ((1.0 + r + r * r * (1.0 / 3.0)) * decay, 5.0 / 3.0 * (1.0 + r) * decay)
}

/// Points whose features are multiplied by their weights.
pub(super) struct Weighted {
    pub rows: Mat<f64>,
    /// How many features add to the distance.
    distant: usize,
    norms: Vec<f64>,
}

fn squared_norms(rows: MatRef<'_, f64>) -> Vec<f64> {
    let mut norms = vec![0.0; rows.nrows()];
    for column in rows.col_iter() {
        norms.iter_mut().zip(column.iter()).for_each(|(norm, value)| *norm += value * value);
    }
    norms
}

impl Weighted {
    pub fn new(rows: MatRef<'_, f64>, groups: &[Group], log_weights: &[f64]) -> Self {
        let mut rows = rows.to_owned();
        for (group, log) in groups.iter().zip(log_weights) {
            let weight = log.exp();
            for feature in group.features.clone() {
                rows.col_as_slice_mut(feature).iter_mut().for_each(|value| *value *= weight);
            }
        }
        let distant =
            groups.iter().find(|group| group.is_trend).map_or(rows.ncols(), |first| first.features.start);
        Self { norms: squared_norms(rows.subcols(0, distant)), rows, distant }
    }

    fn places(&self) -> MatRef<'_, f64> {
        self.rows.subcols(0, self.distant)
    }

    pub fn trends(&self) -> MatRef<'_, f64> {
        self.rows.get(.., self.distant..)
    }

    /// Each point's covariance with itself, less the noise.
    pub fn variances(&self) -> impl Iterator<Item = f64> {
        squared_norms(self.trends()).into_iter().map(|trend| 1.0 + trend)
    }

    /// The covariances of these points, in rows, with the `others`.
    pub fn against(&self, others: &Self) -> Mat<f64> {
        let mut covariances = self.places() * others.places().transpose();
        dispatch!(Simd::fastest(), |_| for (column, norm) in others.norms.iter().enumerate() {
            for (entry, own) in covariances.col_as_slice_mut(column).iter_mut().zip(&self.norms) {
                *entry = matern(norm + own - 2.0 * *entry).0;
            }
        });
        self.add_trends(others, &mut covariances);
        covariances
    }

    /// In lower triangles, the covariances among these points and the derivative terms of [`matern`].
    pub fn among(&self) -> (Mat<f64>, Mat<f64>) {
        let count = self.norms.len();
        let (mut covariances, mut slopes) =
            (self.places() * self.places().transpose(), Mat::zeros(count, count));
        dispatch!(Simd::fastest(), |_| for (column, norm) in self.norms.iter().enumerate() {
            let entries = covariances.col_as_slice_mut(column);
            entries[column] = 1.0;
            let below =
                entries.iter_mut().zip(slopes.col_as_slice_mut(column)).zip(&self.norms).skip(column + 1);
            for ((entry, slope), own) in below {
                (*entry, *slope) = matern(norm + own - 2.0 * *entry);
            }
        });
        self.add_trends(self, &mut covariances);
        (covariances, slopes)
    }

    fn add_trends(&self, others: &Self, covariances: &mut Mat<f64>) {
        let (sum, alone) = (faer::Accum::Add, faer::Par::Seq);
        faer::linalg::matmul::matmul(
            covariances,
            sum,
            self.trends(),
            others.trends().transpose(),
            1.0,
            alone,
        );
    }

    /// The derivative by each group's log weight of a sum over pairs of `sensitivities` times covariances. They are in
    /// a lower triangle, and `slopes` are from [`Weighted::among`].
    pub fn gradient(&self, groups: &[Group], sensitivities: &Mat<f64>, mut slopes: Mat<f64>) -> Vec<f64> {
        let mut totals = vec![0.0; self.norms.len()];
        for column in 0..totals.len() {
            let pulls = slopes.col_as_slice_mut(column);
            for ((pull, sensitivity), total) in
                pulls.iter_mut().zip(sensitivities.col_as_slice(column)).zip(&mut totals).skip(column + 1)
            {
                *pull *= sensitivity;
                *total += *pull;
            }
            totals[column] += pulls[column + 1..].iter().sum::<f64>();
        }
        // The sum over pairs of pull * (z_i - z_j)^2, expanded so that it is one product.
        let (crossed, trended) = (&slopes * self.places(), sensitivities * self.trends());
        let of_feature = |feature: usize| {
            let own = self.rows.col_as_slice(feature).iter();
            match feature.checked_sub(self.distant) {
                Some(trend) => {
                    2.0 * own.zip(trended.col_as_slice(trend)).map(|(z, other)| z * other).sum::<f64>()
                }
                None => (own.zip(crossed.col_as_slice(feature)).zip(&totals))
                    .map(|((z, crossed), total)| z * (2.0 * crossed - z * total))
                    .sum(),
            }
        };
        groups.iter().map(|group| group.features.clone().map(of_feature).sum()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_decay_is_the_standard_librarys() {
        for x in (0..5000).map(|at| f64::from(at) * 0.1173) {
            assert!((decay(x) * x.exp() - 1.0).abs() < 1e-12, "{x}");
        }
        assert!(decay(f64::INFINITY) < 1e-200);
    }
}
