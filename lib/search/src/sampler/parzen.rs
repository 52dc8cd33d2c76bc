//! A Parzen density: one component per trial and one for the prior, each a product over the parameters.

use std::f64::consts::{SQRT_2, TAU};

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::space::{Domain, Point, Random, Space};

/// No kernel is narrower than this share of its range (Watanabe, 2023).
const NARROWEST: f64 = 0.03;

/// All components' kernels along one parameter. A NaN centre, as of the prior or an inactive value, is uniform.
struct Axis {
    centres: Vec<f64>,
    /// For a number, each kernel's standard deviation.
    widths: Vec<f64>,
    /// For a number, the log of each truncated normal's density at its centre.
    log_peaks: Vec<f64>,
}

pub(super) struct Mixture<'a> {
    space: &'a Space,
    weights: Vec<f64>,
    axes: Vec<Axis>,
}

/// Each centre's larger gap to its two neighbours, and no less than `floor`.
fn gaps_to_neighbours(centres: &[f64], floor: f64) -> Vec<f64> {
    let mut order: Vec<usize> = (0..centres.len()).filter(|&index| !centres[index].is_nan()).collect();
    order.sort_unstable_by(|&one, &other| centres[one].total_cmp(&centres[other]).then(one.cmp(&other)));
    let mut widths = vec![floor; centres.len()];
    for pair in order.windows(2) {
        let gap = centres[pair[1]] - centres[pair[0]];
        pair.iter().for_each(|&index| widths[index] = widths[index].max(gap));
    }
    widths
}

impl Axis {
    fn new(domain: &Domain, centres: Vec<f64>) -> Self {
        if let Domain::Choices(_) = domain {
            return Self { centres, widths: Vec::new(), log_peaks: Vec::new() };
        }
        // A kernel must reach the next step, or a stepped parameter would freeze.
        let half_cell = domain.count().map_or(0.0, |count| 0.5 / count as f64);
        let widths =
            gaps_to_neighbours(&centres, (1.0 / (centres.len() + 1) as f64).max(NARROWEST).max(half_cell));
        let log_peak = |(&centre, &width): (&f64, &f64)| {
            let mass =
                (libm::erf((1.0 - centre) / width / SQRT_2) + libm::erf(centre / width / SQRT_2)) / 2.0;
            -(mass * width * TAU.sqrt()).ln()
        };
        Self { log_peaks: centres.iter().zip(&widths).map(log_peak).collect(), centres, widths }
    }

    /// The probability that a kernel over `count` choices draws uniformly instead of keeping its own.
    fn wander(&self, count: usize) -> f64 {
        count as f64 / (count + self.centres.len()) as f64
    }

    fn draw(&self, domain: &Domain, component: usize, random: &mut Random) -> f64 {
        let centre = self.centres[component];
        match domain {
            Domain::Choices(choices)
                if !centre.is_nan() && !random.random_bool(self.wander(choices.len())) =>
            {
                centre
            }
            Domain::Range(range) if !centre.is_nan() => loop {
                let draw = centre + self.widths[component] * random.sample::<f64, _>(StandardNormal);
                if (0.0..=1.0).contains(&draw) {
                    break range.snap(draw);
                }
            },
            _ => domain.coordinate_at(random.random()),
        }
    }

    /// Adds each component's log density at `at`, relative to the uniform one.
    fn add_log_densities(&self, domain: &Domain, at: f64, sums: &mut [f64]) {
        match domain {
            Domain::Choices(choices) => {
                let wander = self.wander(choices.len());
                let (same, other) = ((wander + (1.0 - wander) * choices.len() as f64).ln(), wander.ln());
                let kernels = sums.iter_mut().zip(&self.centres);
                for (sum, &centre) in kernels.filter(|(_, centre)| !centre.is_nan()) {
                    *sum += if centre == at { same } else { other };
                }
            }
            Domain::Range(_) => {
                for (((sum, centre), width), peak) in
                    sums.iter_mut().zip(&self.centres).zip(&self.widths).zip(&self.log_peaks)
                {
                    *sum += if centre.is_nan() { 0.0 } else { peak - 0.5 * ((at - centre) / width).powi(2) };
                }
            }
        }
    }
}

impl<'a> Mixture<'a> {
    /// The density of `points`, weighted by their index. The prior weighs 1.
    pub(super) fn new(space: &'a Space, points: &[&Point], weight: impl Fn(usize) -> f64) -> Self {
        let mut weights: Vec<f64> = (0..points.len()).map(weight).chain([1.0]).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let centres = |axis: usize| points.iter().map(|point| point[axis]).chain([f64::NAN]).collect();
        let axes = (0..).zip(space.parameters()).map(|(axis, found)| Axis::new(&found.domain, centres(axis)));
        Self { space, weights, axes: axes.collect() }
    }

    /// Picks one component, and draws every parameter from it, which keeps their correlations.
    pub(super) fn draw(&self, random: &mut Random) -> Point {
        let mut remaining: f64 = random.random();
        let chosen = self.weights.iter().position(|weight| {
            remaining -= weight;
            remaining < 0.0
        });
        let component = chosen.unwrap_or(self.weights.len() - 1);
        self.space.point_from(|axis, domain| self.axes[axis].draw(domain, component, random))
    }

    /// The log density at `point`, relative to the uniform one.
    pub(super) fn log_density(&self, point: &[f64]) -> f64 {
        let mut sums = vec![0.0; self.weights.len()];
        for ((axis, parameter), &at) in self.axes.iter().zip(self.space.parameters()).zip(point) {
            if !at.is_nan() {
                axis.add_log_densities(&parameter.domain, at, &mut sums);
            }
        }
        let largest = sums.iter().copied().fold(f64::MIN, f64::max);
        let terms = sums.iter().zip(&self.weights).map(|(sum, weight)| weight * (sum - largest).exp());
        largest + terms.sum::<f64>().ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;

    #[test]
    fn the_density_integrates_to_one_and_draws_follow_it() {
        let space = Space::from_shorthand(&["x=0.0..1", "c=a,b,c"]).unwrap();
        let points = [vec![0.02, 0.0], vec![0.1, 0.0], vec![0.7, 2.0], vec![f64::NAN, 1.0]];
        let mixture =
            Mixture::new(&space, &points.iter().collect::<Vec<_>>(), |rank| 1.0 / (rank + 1) as f64);
        let mass = |choice: f64, until: u32| {
            (0..until)
                .map(|cell| mixture.log_density(&[(f64::from(cell) + 0.5) / 1e3, choice]).exp() / 3e3)
                .sum::<f64>()
        };
        assert!((mass(0.0, 1000) + mass(1.0, 1000) + mass(2.0, 1000) - 1.0).abs() < 1e-5);

        let random = &mut Random::seed_from_u64(3);
        let hits = (0..40_000)
            .map(|_| mixture.draw(random))
            .filter(|point| point[0] < 0.2 && point[1] == 0.0)
            .count();
        assert!((hits as f64 / 40_000.0 - mass(0.0, 200)).abs() < 0.01);
    }
}
