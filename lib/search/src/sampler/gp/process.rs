//! Gaussian-process regression: a Matérn 5/2 kernel with a length per parameter, a constant mean, and noise.
//!
//! The mean and the signal's variance have closed forms, so only the lengths and the noise are searched for, and the
//! values' scale is chosen from a few monotone warps by the same likelihood. See Rasmussen and Williams, chapter 5.

use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::{Col, Mat, MatRef, Side};

/// The noise's variance over the signal's: the floor keeps the Cholesky factor well defined.
const NOISE_RANGE: (f64, f64) = (1e-9, 10.0);
const LENGTH_RANGE: (f64, f64) = (0.01, 300.0);
/// More steps cost time and find no better points.
const FITTING_STEPS: usize = 12;

/// A monotone map that is linear near the best value and logarithmic far above it, which tames diverged trials.
#[derive(Clone, Copy, Debug)]
pub(super) struct Warp {
    origin: f64,
    /// Where it bends.
    knee: f64,
}

impl Warp {
    /// From none at all to nearly a logarithm.
    pub(super) fn family(values: &[f64]) -> Vec<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (origin, widest) = (sorted[0], sorted[sorted.len() - 1] - sorted[0]);
        let spreads = [sorted[sorted.len() / 2] - origin, widest, 1.0];
        let typical = spreads.into_iter().find(|&spread| spread > 0.0).unwrap_or(1.0);
        let knees = [1e3 * widest.max(typical), 4.0 * typical, typical, 0.25 * typical];
        knees.map(|knee| Self { origin, knee }).into()
    }

    pub(super) fn apply(self, value: f64) -> f64 {
        ((value - self.origin) / self.knee).asinh()
    }

    fn log_slope(self, value: f64) -> f64 {
        -self.knee.hypot(value - self.origin).ln()
    }
}

/// The kernel at a squared distance, and its derivative by the log of a length, per unit of that axis's share.
fn matern(squared_distance: f64) -> (f64, f64) {
    let r = (5.0 * squared_distance.max(0.0)).sqrt();
    let decay = (-r).exp();
    ((1.0 + r + r * r / 3.0) * decay, 5.0 / 3.0 * (1.0 + r) * decay)
}

fn squared_norms(rows: MatRef<'_, f64>) -> Vec<f64> {
    rows.row_iter().map(|row| row.iter().map(|value| value * value).sum()).collect()
}

/// The kernel's settings: the log of each parameter's length, then that of the noise.
#[derive(Clone)]
struct Settings<'a> {
    axis_of_features: &'a [usize],
    logs: Vec<f64>,
}

impl Settings<'_> {
    fn noise(&self) -> f64 {
        self.logs[self.logs.len() - 1].exp()
    }

    fn scaled(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        let factors: Vec<f64> = self.axis_of_features.iter().map(|&axis| (-self.logs[axis]).exp()).collect();
        Mat::from_fn(rows.nrows(), rows.ncols(), |row, feature| rows[(row, feature)] * factors[feature])
    }

    /// The covariance's factor, and the derivative terms of [`matern`] in a lower triangle.
    fn factor(&self, scaled: MatRef<'_, f64>) -> Option<(Llt<f64>, Mat<f64>)> {
        let (count, noise) = (scaled.nrows(), self.noise());
        let (norms, mut covariance) = (squared_norms(scaled), scaled * scaled.transpose());
        let mut slopes = Mat::zeros(count, count);
        for column in 0..count {
            let (entries, slopes) = (covariance.col_as_slice_mut(column), slopes.col_as_slice_mut(column));
            entries[column] = 1.0 + noise;
            for row in column + 1..count {
                (entries[row], slopes[row]) = matern(norms[row] + norms[column] - 2.0 * entries[row]);
            }
        }
        Some((covariance.llt(Side::Lower).ok()?, slopes))
    }
}

/// The values under one warp, as a covariance explains them.
struct Explanation {
    warp: Warp,
    mean: f64,
    variance: f64,
    /// The inverse covariance times the centred values.
    weights: Col<f64>,
}

/// The warp under which `values` are most likely.
fn explain(factor: &Llt<f64>, values: &[f64], warps: &[Warp]) -> Option<Explanation> {
    let count = values.len();
    let warped = Mat::from_fn(count, warps.len() + 1, |row, index| {
        warps.get(index).map_or(1.0, |warp| warp.apply(values[row]))
    });
    let solved = factor.solve(&warped);
    let of_ones = solved.col(warps.len());
    let candidates = warps.iter().enumerate().map(|(index, &warp)| {
        let mean = solved.col(index).sum() / of_ones.sum();
        let weights = Col::from_fn(count, |row| solved[(row, index)] - mean * of_ones[row]);
        let variance =
            (0..count).map(|row| weights[row] * (warped[(row, index)] - mean)).sum::<f64>() / count as f64;
        let cost = 0.5 * count as f64 * variance.ln()
            - values.iter().map(|&value| warp.log_slope(value)).sum::<f64>();
        (cost, Explanation { warp, mean, variance, weights })
    });
    candidates
        .filter(|(cost, _)| cost.is_finite())
        .min_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, best)| best)
}

/// The gradient of the negative log likelihood by the settings' logs.
fn gradient(
    settings: &Settings<'_>,
    rows: MatRef<'_, f64>,
    values: &[f64],
    warps: &[Warp],
) -> Option<Vec<f64>> {
    let scaled = settings.scaled(rows);
    let (factor, mut pulls) = settings.factor(scaled.as_ref())?;
    let Explanation { variance, weights, .. } = explain(&factor, values, warps)?;
    let (inverse, count) = (factor.inverse(), values.len());
    let (mut totals, mut trace) = (vec![0.0; count], 0.0);
    for column in 0..count {
        let (pulls, inverse, share) =
            (pulls.col_as_slice_mut(column), inverse.col_as_slice(column), weights[column] / variance);
        trace += inverse[column] - weights[column] * share;
        for row in column + 1..count {
            pulls[row] *= inverse[row] - weights[row] * share;
            totals[row] += pulls[row];
            totals[column] += pulls[row];
        }
    }
    // The sum over pairs of pull * (z_i - z_j)^2, expanded so that it is one product.
    let crossed = &pulls * &scaled;
    let mut gradient = vec![0.0; settings.logs.len()];
    for (feature, &axis) in settings.axis_of_features.iter().enumerate() {
        let terms = scaled.col_as_slice(feature).iter().zip(crossed.col_as_slice(feature)).zip(&totals);
        gradient[axis] += terms.map(|((z, crossed), total)| z * (z * total - 2.0 * crossed)).sum::<f64>();
    }
    gradient[settings.logs.len() - 1] = 0.5 * trace * settings.noise();
    Some(gradient)
}

/// The most probable settings, by resilient propagation, which needs neither a line search nor a learning rate.
fn most_probable<'a>(
    axis_of_features: &'a [usize],
    rows: MatRef<'_, f64>,
    values: &[f64],
    warps: &[Warp],
) -> Option<Settings<'a>> {
    let axes = axis_of_features.last()? + 1;
    // A prior is the mean and the spread of a log, with the range of the setting itself.
    // Distances grow with the root of the dimension, so the lengths that are expected do too (Hvarfner et al., 2024).
    let length_prior = ((0.5 * (axes as f64).sqrt()).ln(), 1.0, LENGTH_RANGE);
    let noise_prior = (1e-3_f64.ln(), 4.0, NOISE_RANGE);
    let priors: Vec<_> = std::iter::repeat_n(length_prior, axes).chain([noise_prior]).collect();
    let mut settings = Settings { axis_of_features, logs: priors.iter().map(|prior| prior.0).collect() };
    let mut strides: Vec<(f64, f64)> =
        priors.iter().map(|prior| (0.4 * f64::min(prior.1, 3.0), 0.0)).collect();
    for _ in 0..FITTING_STEPS {
        let gradient = gradient(&settings, rows, values, warps)?;
        for (index, &(centre, spread, (lowest, highest))) in priors.iter().enumerate() {
            let (stride, last_sign) = &mut strides[index];
            let sign = (gradient[index] + (settings.logs[index] - centre) / (spread * spread)).signum();
            *stride *= match sign * *last_sign {
                agreement if agreement > 0.0 => 1.2,
                agreement if agreement < 0.0 => 0.5,
                _ => 1.0,
            };
            settings.logs[index] = (settings.logs[index] - sign * *stride).clamp(lowest.ln(), highest.ln());
            *last_sign = if sign * *last_sign < 0.0 { 0.0 } else { sign };
        }
    }
    Some(settings)
}

/// A fitted process.
pub(super) struct Process<'a> {
    settings: Settings<'a>,
    /// The scaled rows: those with values first.
    scaled: Mat<f64>,
    norms: Vec<f64>,
    factor: Llt<f64>,
    explanation: Explanation,
}

/// A normal belief about a warped value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Belief {
    pub mean: f64,
    pub sd: f64,
}

impl<'a> Process<'a> {
    /// Fits the first `values.len()` of `rows`. The others count as seen, with the values that the process expects:
    /// that leaves its means as they are, and takes away the uncertainty that would draw a trial there again.
    ///
    /// `None` if the values are all equal, or the arithmetic fails.
    pub(super) fn fit(
        axis_of_features: &'a [usize],
        rows: MatRef<'_, f64>,
        values: &[f64],
        warps: &[Warp],
    ) -> Option<Self> {
        let known = rows.subrows(0, values.len());
        let settings = most_probable(axis_of_features, known, values, warps)?;
        let scaled = settings.scaled(rows);
        let mut factor = settings.factor(scaled.subrows(0, values.len()))?.0;
        let explanation = explain(&factor, values, warps)?;
        if rows.nrows() > values.len() {
            factor = settings.factor(scaled.as_ref())?.0;
        }
        Some(Self { norms: squared_norms(scaled.as_ref()), settings, scaled, factor, explanation })
    }

    /// The scale that beliefs are on.
    pub(super) fn warp(&self) -> Warp {
        self.explanation.warp
    }

    /// The noise's standard deviation on that scale.
    pub(super) fn noise_sd(&self) -> f64 {
        (self.settings.noise() * self.explanation.variance).sqrt()
    }

    /// What it believes of the noiseless value at each row.
    pub(super) fn beliefs(&self, rows: MatRef<'_, f64>) -> Vec<Belief> {
        let scaled = self.settings.scaled(rows);
        let mut covariances = &self.scaled * scaled.transpose();
        for (column, norm) in squared_norms(scaled.as_ref()).into_iter().enumerate() {
            for (entry, own_norm) in covariances.col_as_slice_mut(column).iter_mut().zip(&self.norms) {
                *entry = matern(norm + own_norm - 2.0 * *entry).0;
            }
        }
        let Explanation { mean, variance, weights, .. } = &self.explanation;
        let offsets = covariances.subrows(0, weights.nrows()).transpose() * weights;
        self.factor.L().solve_lower_triangular_in_place(&mut covariances);
        let belief = |(index, explained): (usize, faer::ColRef<'_, f64>)| Belief {
            mean: mean + offsets[index],
            sd: (variance * (1.0 - explained.squared_norm_l2()).max(1e-14)).sqrt(),
        };
        covariances.col_iter().enumerate().map(belief).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> (Mat<f64>, Vec<f64>) {
        let rows = Mat::from_fn(25, 3, |row, feature| {
            ((row + 1) as f64 * [0.618, 0.414, 0.732][feature]).fract() - 0.5
        });
        let values = (0..25).map(|row| (4.0 * rows[(row, 0)]).sin() + rows[(row, 1)]).collect();
        (rows, values)
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        let (rows, values) = sample();
        let warps = &Warp::family(&values)[2..3];
        let cost = |settings: &Settings<'_>| {
            let factor = settings.factor(settings.scaled(rows.as_ref()).as_ref()).unwrap().0;
            let log_determinant: f64 = (0..25).map(|index| factor.L()[(index, index)].ln()).sum();
            12.5 * explain(&factor, &values, warps).unwrap().variance.ln() + log_determinant
        };
        let settings = Settings { axis_of_features: &[0, 1, 1], logs: vec![-0.5, 0.3, -4.0] };
        for (index, slope) in
            gradient(&settings, rows.as_ref(), &values, warps).unwrap().into_iter().enumerate()
        {
            let mut moved = settings.clone();
            moved.logs[index] += 1e-6;
            assert!(((cost(&moved) - cost(&settings)) / 1e-6 - slope).abs() < 1e-3, "setting {index}");
        }
    }

    #[test]
    fn it_interpolates_and_ignores_an_idle_parameter() {
        let (rows, values) = sample();
        let process = Process::fit(&[0, 1, 2], rows.as_ref(), &values, &Warp::family(&values)).unwrap();
        let belief = process.beliefs(faer::mat![[0.1, -0.2, 0.3]].as_ref())[0];
        let truth = process.warp().apply(0.4_f64.sin() - 0.2);
        assert!(
            (belief.mean - truth).abs() < 3.0 * belief.sd && belief.sd < 0.03 * truth,
            "{belief:?}, {truth}"
        );
        assert!(process.settings.logs[2] > process.settings.logs[0] + 2.0);
    }
}
