//! How much each parameter explains of the differences between trials.
//!
//! A sampler moves all parameters towards the best trial together, so each one alone looks important. Boosted stumps
//! credit a parameter only with what the others leave unexplained. Pure interactions are not seen.

use crate::penalty::{PENALTY_GAP, ordinary_ceiling};
use crate::space::{Domain, Point, Space};

const BINS: usize = 24;
const ROUNDS: usize = 120;
const SHRINKAGE: f64 = 0.2;
const SMALLEST_SIDE: f64 = 2.0;
/// Costs above this quantile count as that quantile, so that one diverged trial does not decide.
const CEILING: f64 = 0.9;

/// Each trial's bin along one parameter. Bin 0 is for trials in which it is inactive.
fn bins(domain: &Domain, coordinates: &[f64]) -> Vec<usize> {
    let mut sorted: Vec<f64> = coordinates.iter().copied().filter(|at| !at.is_nan()).collect();
    sorted.sort_by(f64::total_cmp);
    let bin = |&at: &f64| match domain {
        _ if at.is_nan() => 0,
        Domain::Choices(_) => 1 + at as usize,
        Domain::Range(_) => 1 + sorted.partition_point(|&other| other < at) * BINS / sorted.len(),
    };
    coordinates.iter().map(bin).collect()
}

/// The best cut of one parameter's bins: how much it explains, and the bins on its first side.
fn best_cut(domain: &Domain, bins: &[usize], residuals: &[f64]) -> (f64, Vec<usize>) {
    let mut totals = vec![(0.0, 0.0); bins.iter().max().map_or(0, |last| last + 1)];
    for (&bin, residual) in bins.iter().zip(residuals) {
        totals[bin] = (totals[bin].0 + residual, totals[bin].1 + 1.0);
    }
    let mut order: Vec<usize> = (0..totals.len()).filter(|&bin| totals[bin].1 > 0.0).collect();
    if let Domain::Choices(_) = domain {
        order.sort_by(|&one, &other| {
            (totals[one].0 / totals[one].1).total_cmp(&(totals[other].0 / totals[other].1))
        });
    }
    let (all, mut sum, mut count, mut best) = (residuals.len() as f64, 0.0, 0.0, (0.0, 0));
    for (place, &bin) in order.iter().enumerate() {
        (sum, count) = (sum + totals[bin].0, count + totals[bin].1);
        // The residuals sum to zero, so the other side's sum is this one's negative.
        let gain = sum * sum * all / (count * (all - count));
        if count.min(all - count) >= SMALLEST_SIDE && gain > best.0 {
            best = (gain, place + 1);
        }
    }
    order.truncate(best.1);
    (best.0, order)
}

/// Each parameter's share, in the space's order. They sum to 1, or are all 0 if nothing is explained.
pub fn importance(space: &Space, points: &[Point], costs: &[f64]) -> Vec<f64> {
    let mut sorted = costs.to_vec();
    sorted.sort_by(f64::total_cmp);
    let ceiling = sorted.get((sorted.len() as f64 * CEILING) as usize).copied().unwrap_or_default();
    let ceiling = ceiling.min(ordinary_ceiling(costs, PENALTY_GAP));
    let mean = costs.iter().map(|cost| cost.min(ceiling)).sum::<f64>() / costs.len() as f64;
    let mut residuals: Vec<f64> = costs.iter().map(|cost| cost.min(ceiling) - mean).collect();

    let domains: Vec<&Domain> = space.parameters().iter().map(|parameter| &parameter.domain).collect();
    let binned =
        |axis: usize| bins(domains[axis], &points.iter().map(|point| point[axis]).collect::<Vec<_>>());
    let binned: Vec<Vec<usize>> = (0..domains.len()).map(binned).collect();
    let mut gains = vec![0.0; domains.len()];
    for _ in 0..ROUNDS {
        let cuts = (0..domains.len()).map(|axis| (axis, best_cut(domains[axis], &binned[axis], &residuals)));
        let Some((axis, (gain, mut side))) = cuts.max_by(|one, other| one.1.0.total_cmp(&other.1.0)) else {
            break;
        };
        gains[axis] += gain;
        side.sort_unstable();
        let sides: Vec<usize> =
            binned[axis].iter().map(|bin| usize::from(side.binary_search(bin).is_ok())).collect();
        let mut totals = [(0.0, 0.0); 2];
        sides
            .iter()
            .zip(&residuals)
            .for_each(|(&side, residual)| totals[side] = (totals[side].0 + residual, totals[side].1 + 1.0));
        sides
            .iter()
            .zip(&mut residuals)
            .for_each(|(&side, residual)| *residual -= SHRINKAGE * totals[side].0 / totals[side].1);
    }
    let total: f64 = gains.iter().sum();
    gains.iter().map(|gain| if total.is_normal() { gain / total } else { 0.0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn shares_follow_the_variance_and_pass_over_a_fellow_traveller() {
        let space = Space::from_shorthand(&["strong=0.0..1", "weak=a,b", "follower=0.0..1"]).unwrap();
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let point = |_| {
            let strong: f64 = random.random();
            vec![strong, f64::from(random.random::<bool>()), 0.7 * strong + 0.3 * random.random::<f64>()]
        };
        let points: Vec<Point> = (0..500).map(point).collect();
        // The two terms have variances 9/12 and 1/4.
        let costs: Vec<f64> = points.iter().map(|point| 3.0 * point[0] + point[1]).collect();
        let shares = importance(&space, &points, &costs);
        assert!(
            (shares[0] - 0.75).abs() < 0.06 && (shares[1] - 0.25).abs() < 0.06 && shares[2] < 0.03,
            "{shares:?}"
        );
        assert_eq!(importance(&space, &[], &[]), [0.0; 3]);
    }
}
