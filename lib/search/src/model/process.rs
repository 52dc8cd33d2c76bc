//! Gaussian-process regression: the [kernel](super::kernel) with a weight for each group of features, a constant mean, and noise.
//!
//! The mean and the signal's variance have closed forms, so only the weights and the noise are searched for, and the
//! values' scale is chosen from a few monotone warps by the same likelihood. See Rasmussen and Williams, chapter 5.

use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::{Col, Mat, MatRef, Side};

use super::kernel::{Group, Weighted};
use super::normal::Belief;
use super::warp::Warp;

/// The noise's variance over the signal's: the floor keeps the Cholesky factor well defined.
const NOISE_RANGE: (f64, f64) = (1e-9, 10.0);
const WEIGHT_RANGE: (f64, f64) = (0.003, 100.0);
/// More steps cost time and find no better points.
const FITTING_STEPS: usize = 12;

/// What is expected before any value is seen.
pub(crate) struct Prior {
    pub groups: Vec<Group>,
    /// Whether places that no trial has seen get the plain mean of the values. Trials gather where those are good.
    pub is_hopeful: bool,
}

impl Prior {
    /// How many features there are.
    pub fn width(&self) -> usize {
        self.groups.last().map_or(0, |last| last.features.end)
    }
}

/// The kernel's settings: the log of each group's weight, then that of the noise.
#[derive(Clone)]
struct Settings {
    groups: Vec<Group>,
    logs: Vec<f64>,
}

impl Settings {
    fn noise(&self) -> f64 {
        self.logs[self.groups.len()].exp()
    }

    fn weighted(&self, rows: MatRef<'_, f64>) -> Weighted {
        Weighted::new(rows, &self.groups, &self.logs)
    }

    /// The covariance's factor, and the kernel's derivative terms.
    fn factor(&self, points: &Weighted) -> Option<(Llt<f64>, Mat<f64>)> {
        let (mut covariance, slopes) = points.among();
        (0..covariance.nrows()).for_each(|row| covariance[(row, row)] += self.noise());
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
fn gradient(settings: &Settings, rows: MatRef<'_, f64>, values: &[f64], warps: &[Warp]) -> Option<Vec<f64>> {
    let points = settings.weighted(rows);
    let (factor, slopes) = settings.factor(&points)?;
    let Explanation { variance, weights, .. } = explain(&factor, values, warps)?;
    let (mut sensitivities, mut trace) = (factor.inverse(), 0.0);
    for column in 0..values.len() {
        let (entries, share) = (sensitivities.col_as_slice_mut(column), weights[column] / variance);
        entries[..column].fill(0.0);
        entries
            .iter_mut()
            .zip(weights.iter())
            .skip(column)
            .for_each(|(entry, weight)| *entry -= weight * share);
        // The diagonal is in the likelihood once, and every other pair twice.
        entries[column] /= 2.0;
        trace += entries[column];
    }
    let mut gradient = points.gradient(&settings.groups, &sensitivities, slopes);
    gradient.push(trace * settings.noise());
    Some(gradient)
}

/// The most probable settings, by resilient propagation, which needs neither a line search nor a learning rate.
fn most_probable(
    groups: &[Group],
    rows: MatRef<'_, f64>,
    values: &[f64],
    warps: &[Warp],
) -> Option<Settings> {
    // A prior is the mean and the spread of a log, with the range of the setting itself.
    let noise_prior = (2e-3_f64.ln(), 4.0, NOISE_RANGE);
    let priors: Vec<_> =
        groups.iter().map(|group| (group.usual.ln(), 0.8, WEIGHT_RANGE)).chain([noise_prior]).collect();
    let mut settings =
        Settings { groups: groups.to_vec(), logs: priors.iter().map(|prior| prior.0).collect() };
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
pub(crate) struct Process {
    settings: Settings,
    /// Those with values come first.
    points: Weighted,
    factor: Llt<f64>,
    explanation: Explanation,
}

impl Process {
    /// Fits the first `values.len()` of `rows`. The others count as seen, with the values that the process expects:
    /// that leaves its means as they are, and takes away the uncertainty that would draw a trial there again.
    ///
    /// `None` if the values are all equal, or the arithmetic fails.
    pub fn fit(prior: &Prior, rows: MatRef<'_, f64>, values: &[f64], warps: &[Warp]) -> Option<Self> {
        let known = rows.subrows(0, values.len());
        let settings = most_probable(&prior.groups, known, values, warps)?;
        let mut factor = settings.factor(&settings.weighted(known))?.0;
        let mut explanation = explain(&factor, values, warps)?;
        if prior.is_hopeful {
            let warped = Col::from_fn(values.len(), |row| explanation.warp.apply(values[row]));
            explanation.mean = warped.sum() / values.len() as f64;
            explanation.weights =
                factor.solve(Col::from_fn(values.len(), |row| warped[row] - explanation.mean));
        }
        let points = settings.weighted(rows);
        if rows.nrows() > values.len() {
            factor = settings.factor(&points)?.0;
        }
        Some(Self { settings, points, factor, explanation })
    }

    /// The scale that beliefs are on.
    pub fn warp(&self) -> Warp {
        self.explanation.warp
    }

    /// The noise's standard deviation on that scale.
    pub fn noise_sd(&self) -> f64 {
        (self.settings.noise() * self.explanation.variance).sqrt()
    }

    /// The means of [`Process::beliefs`], at less cost.
    pub fn means(&self, rows: MatRef<'_, f64>) -> Vec<f64> {
        self.means_from(&self.points.against(&self.settings.weighted(rows)))
    }

    fn means_from(&self, covariances: &Mat<f64>) -> Vec<f64> {
        let Explanation { mean, weights, .. } = &self.explanation;
        (covariances.subrows(0, weights.nrows()).transpose() * weights)
            .iter()
            .map(|offset| mean + offset)
            .collect()
    }

    /// What it believes of the noiseless value at each row.
    pub fn beliefs(&self, rows: MatRef<'_, f64>) -> Vec<Belief> {
        let asked = self.settings.weighted(rows);
        let mut covariances = self.points.against(&asked);
        let (means, variance) = (self.means_from(&covariances), self.explanation.variance);
        self.factor.L().solve_lower_triangular_in_place(&mut covariances);
        let belief = |((index, explained), own): ((usize, faer::ColRef<'_, f64>), f64)| Belief {
            mean: means[index],
            sd: (variance * (own - explained.squared_norm_l2()).max(1e-14)).sqrt(),
        };
        covariances.col_iter().enumerate().zip(asked.variances()).map(belief).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(features: std::ops::Range<usize>, is_trend: bool) -> Group {
        Group { features, is_trend, usual: 1.0 }
    }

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
        let rows = Mat::from_fn(25, 5, |row, feature| rows[(row, feature % 3)]);
        let warps = &Warp::family(&values)[2..3];
        let cost = |settings: &Settings| {
            let factor = settings.factor(&settings.weighted(rows.as_ref())).unwrap().0;
            let log_determinant: f64 = (0..25).map(|index| factor.L()[(index, index)].ln()).sum();
            12.5 * explain(&factor, &values, warps).unwrap().variance.ln() + log_determinant
        };
        let groups = vec![group(0..1, false), group(1..3, false), group(3..5, true)];
        let settings = Settings { groups, logs: vec![0.5, -0.3, 0.2, -4.0] };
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
        let prior = Prior { groups: (0..3).map(|at| group(at..at + 1, false)).collect(), is_hopeful: false };
        let process = Process::fit(&prior, rows.as_ref(), &values, &Warp::family(&values)).unwrap();
        let belief = process.beliefs(faer::mat![[0.1, -0.2, 0.3]].as_ref())[0];
        let truth = process.warp().apply(0.4_f64.sin() - 0.2);
        assert!(
            (belief.mean - truth).abs() < 3.0 * belief.sd && belief.sd < 0.03 * truth,
            "{belief:?}, {truth}"
        );
        assert!(process.settings.logs[2] < process.settings.logs[0] - 2.0);
    }
}
