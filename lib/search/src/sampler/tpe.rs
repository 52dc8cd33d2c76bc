//! The tree-structured Parzen estimator (Bergstra et al., 2011): draw from the density of the good trials,
//! and prefer the draw that is least like the bad ones.

use super::parzen::Mixture;
use crate::space::Random;
use crate::{Evidence, Observation, Outcome, Point, ranking};

const CANDIDATES: usize = 24;
const GOOD_SHARE: f64 = 0.15;
const MAX_GOOD: usize = 25;

/// Indices from the best trial down, and how many of them may be called good.
///
/// Feasible results lead; then come pruned trials, the furthest first; then infeasible results.
/// Failed and running trials are always bad, which keeps nodes away from a crash and from each other.
pub(super) fn from_best_to_worst(observations: &[Observation]) -> (Vec<usize>, usize) {
    let (mut scored, mut scores, mut pruned, mut bad) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, observation) in observations.iter().enumerate() {
        match &observation.outcome {
            Outcome::Scored(score) => {
                scored.push(index);
                scores.push(score);
            }
            &Outcome::Pruned { step, cost } => pruned.push((index, step, cost)),
            Outcome::Failed | Outcome::Running => bad.push(index),
        }
    }
    pruned.sort_by(|(_, step, cost), (_, other_step, other_cost)| {
        other_step.total_cmp(step).then(cost.total_cmp(other_cost))
    });
    let mut order: Vec<usize> = ranking::order(&scores).into_iter().map(|place| scored[place]).collect();
    let feasible = scores.iter().filter(|score| score.is_feasible()).count();
    order.splice(feasible..feasible, pruned.iter().map(|&(index, ..)| index));
    let eligible = order.len();
    order.extend(bad);
    (order, eligible)
}

/// The densities of the good and of the bad trials.
pub(super) fn densities<'a>(evidence: &Evidence<'a>) -> (Mixture<'a>, Mixture<'a>) {
    let (order, eligible) = from_best_to_worst(evidence.observations);
    let good_count = ((GOOD_SHARE * eligible as f64).ceil() as usize).min(MAX_GOOD);
    let points: Vec<&Point> = order.iter().map(|&index| &evidence.observations[index].point).collect();
    let (good, bad) = points.split_at(good_count);
    // Weights by rank do not depend on the objective's units, and serve fronts and pruned trials too.
    let by_rank = |rank: usize| 2.0 * (good_count - rank) as f64 / (good_count + 1) as f64;
    (Mixture::new(evidence.space, good, by_rank), Mixture::new(evidence.space, bad, |_| 1.0))
}

/// Draws from the good density, the most promising first.
pub(super) fn ranked_candidates(evidence: &Evidence<'_>, random: &mut Random) -> Vec<Point> {
    let (good, bad) = densities(evidence);
    let mut candidates: Vec<(f64, Point)> = std::iter::repeat_with(|| good.draw(random))
        .take(CANDIDATES)
        .map(|point| (good.log_density(&point) - bad.log_density(&point), point))
        .collect();
    candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
    candidates.into_iter().map(|(_, point)| point).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranking::Score;

    #[test]
    fn failed_and_running_trials_are_never_good() {
        let scored = |cost, excess| Outcome::Scored(Score { costs: vec![cost], excesses: vec![excess] });
        let observations = [
            Outcome::Running,
            scored(0.0, 1.0),
            Outcome::Pruned { step: 1.0, cost: 0.0 },
            Outcome::Failed,
            Outcome::Pruned { step: 2.0, cost: 9.0 },
            scored(7.0, 0.0),
            scored(5.0, -1.0),
        ]
        .map(|outcome| Observation { point: Vec::new(), outcome });
        assert_eq!(from_best_to_worst(&observations), (vec![6, 5, 4, 2, 1, 0, 3], 5));
    }
}
