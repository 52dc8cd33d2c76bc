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

/// The residuals in one bin.
#[derive(Clone, Default)]
struct Total {
    sum: f64,
    count: f64,
}

fn totals(bins: &[usize], residuals: &[f64]) -> Vec<Total> {
    let mut totals = vec![Total::default(); bins.iter().max().map_or(0, |last| last + 1)];
    for (&bin, residual) in bins.iter().zip(residuals) {
        totals[bin] = Total { sum: totals[bin].sum + residual, count: totals[bin].count + 1.0 };
    }
    totals
}

/// The best cut of one parameter's bins: how much it explains, and the bins on its first side.
fn best_cut(domain: &Domain, bins: &[usize], residuals: &[f64]) -> (f64, Vec<usize>) {
    let totals = totals(bins, residuals);
    let mut order: Vec<usize> = (0..totals.len()).filter(|&bin| totals[bin].count > 0.0).collect();
    if let Domain::Choices(_) = domain {
        let mean = |bin: usize| totals[bin].sum / totals[bin].count;
        order.sort_by(|&one, &other| mean(one).total_cmp(&mean(other)));
    }
    let all = residuals.len() as f64;
    let Total { mut sum, mut count } = Total::default();
    let (mut best_gain, mut best_length) = (0.0, 0);
    for (place, &bin) in order.iter().enumerate() {
        (sum, count) = (sum + totals[bin].sum, count + totals[bin].count);
        // The residuals sum to zero, so the other side's sum is this one's negative.
        let gain = sum * sum * all / (count * (all - count));
        if count.min(all - count) >= SMALLEST_SIDE && gain > best_gain {
            (best_gain, best_length) = (gain, place + 1);
        }
    }
    order.truncate(best_length);
    (best_gain, order)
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
        let Some((axis, (gain, mut side))) =
            cuts.max_by(|(_, (one, _)), (_, (other, _))| one.total_cmp(other))
        else {
            break;
        };
        gains[axis] += gain;
        side.sort_unstable();
        let sides: Vec<usize> =
            binned[axis].iter().map(|bin| usize::from(side.binary_search(bin).is_ok())).collect();
        let totals = totals(&sides, &residuals);
        for (&side, residual) in sides.iter().zip(&mut residuals) {
            *residual -= SHRINKAGE * totals[side].sum / totals[side].count;
        }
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
