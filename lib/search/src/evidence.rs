//! What a sampler sees.

use crate::{Curve, Judge, Metrics, Params, Point, Score, Space, ranking};

/// What is known of a point.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It ran to the end.
    Scored(Score),
    /// It was stopped early at `step`, with `cost` as its best so far.
    #[allow(missing_docs)]
    Pruned { step: f64, cost: f64 },
    /// Its command failed.
    Failed,
    /// Some node is running it.
    Running,
}

/// One trial, as a sampler sees it.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Where it is.
    pub point: Point,
    /// How it went.
    pub outcome: Outcome,
    /// What it reported on the way, and the place among a score's costs of the objective that this tells of.
    pub curve: Option<(usize, Curve)>,
}

impl Observation {
    /// A result of another study, if it can be judged, and its values lie in `space`. It must share a parameter.
    pub fn of_earlier(
        space: &Space,
        judge: Judge<'_>,
        (params, metrics): &(Params, Metrics),
    ) -> Option<Self> {
        let known = space.encode(params).filter(|point| point.iter().any(|at| !at.is_nan()))?;
        let point = space.point_from(|axis, domain| match known[axis].is_nan() {
            true => space.parameters()[axis].guess().unwrap_or_else(|| domain.coordinate_at(0.5)),
            false => known[axis],
        });
        Some(Self { point, outcome: Outcome::Scored(judge.score(metrics)?), curve: None })
    }

    pub(crate) fn score(&self) -> Option<&Score> {
        if let Outcome::Scored(score) = &self.outcome { Some(score) } else { None }
    }
}

/// Everything that a suggestion depends on.
pub struct Evidence<'a> {
    /// Where to search.
    pub space: &'a Space,
    /// Trials, oldest first. A long study passes a bounded selection.
    pub observations: &'a [Observation],
    /// Results of an earlier study, which may or may not hold for this one.
    pub earlier: &'a [Observation],
    /// Whether a point with this fingerprint was ever started.
    pub is_tried: &'a dyn Fn(u64) -> bool,
}

/// Indices from the best trial down, and how many of them may be called good.
///
/// Feasible results lead; then come pruned trials, the furthest first; then infeasible results.
/// Failed and running trials are always bad, which keeps nodes away from a crash and from each other.
pub(crate) fn from_best_to_worst(observations: &[Observation]) -> (Vec<usize>, usize) {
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

#[cfg(test)]
mod tests {
    use super::*;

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
        .map(|outcome| Observation { point: Vec::new(), outcome, curve: None });
        assert_eq!(from_best_to_worst(&observations), (vec![6, 5, 4, 2, 1, 0, 3], 5));
    }
}
