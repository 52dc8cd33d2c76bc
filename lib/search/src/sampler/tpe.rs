//! The tree-structured Parzen estimator (Bergstra et al., 2011): draw from the density of the good trials,
//! and prefer the draw that is least like the bad ones.

use super::parzen::Mixture;
use crate::evidence::from_best_to_worst;
use crate::space::Random;
use crate::{Evidence, Point};

const CANDIDATES: usize = 24;
const GOOD_SHARE: f64 = 0.15;
const MAX_GOOD: usize = 25;

/// The points from the best down, and how many of them are good.
fn ranked_points<'a>(evidence: &Evidence<'a>) -> (Vec<&'a Point>, usize) {
    let (order, eligible) = from_best_to_worst(evidence.observations);
    let good_count = ((GOOD_SHARE * eligible as f64).ceil() as usize).min(MAX_GOOD);
    (order.iter().map(|&index| &evidence.observations[index].point).collect(), good_count)
}

/// Weights by rank do not depend on the objective's units, and serve fronts and pruned trials too.
fn by_rank<'a>(evidence: &Evidence<'a>, good: &[&Point]) -> Mixture<'a> {
    Mixture::new(evidence.space, good, |rank| 2.0 * (good.len() - rank) as f64 / (good.len() + 1) as f64)
}

/// The density of the good trials.
pub(super) fn good_density<'a>(evidence: &Evidence<'a>) -> Mixture<'a> {
    let (points, good_count) = ranked_points(evidence);
    by_rank(evidence, &points[..good_count])
}

/// Draws from the good density, the most promising first.
pub(super) fn ranked_candidates(evidence: &Evidence<'_>, random: &mut Random) -> Vec<Point> {
    let (points, good_count) = ranked_points(evidence);
    let (good, bad) = points.split_at(good_count);
    let (good, bad) = (by_rank(evidence, good), Mixture::new(evidence.space, bad, |_| 1.0));
    let mut candidates: Vec<(f64, Point)> = std::iter::repeat_with(|| good.draw(random))
        .take(CANDIDATES)
        .map(|point| (good.log_density(&point) - bad.log_density(&point), point))
        .collect();
    candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
    candidates.into_iter().map(|(_, point)| point).collect()
}
