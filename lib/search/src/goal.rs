//! What a study wants: its objectives, constraints and targets.

use std::collections::BTreeMap;
use std::fmt;

use muster_formats::spelling;
use serde::{Deserialize, Serialize};

use crate::pot::{AccuracyAndLatency, Anchors};
use crate::ranking::{self, Score};
use crate::{Criterion, Direction, Error, Metrics};

/// What is optimised.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    /// One metric, or several whose trade-offs form a Pareto front.
    Metrics(Vec<Criterion>),
    /// POT's loss, relative to a baseline.
    AccuracyAndLatency(AccuracyAndLatency),
}

/// The interval in which a metric must lie, ends included.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "bounds such as {\"max\": 20}")]
pub struct Bounds {
    /// The lowest value allowed.
    pub min: Option<f64>,
    /// The highest value allowed.
    pub max: Option<f64>,
}

/// An objective under constraints.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Goal {
    /// What is optimised.
    pub objective: Objective,
    /// Bounds by metric.
    pub constraints: BTreeMap<String, Bounds>,
}

impl Goal {
    /// One metric to improve, without constraints.
    pub fn new(metric: &str, direction: Direction) -> Self {
        let objective = Objective::Metrics(vec![Criterion::new(metric, direction)]);
        Self { objective, constraints: BTreeMap::new() }
    }

    /// The metrics to improve, the one that progress lines report first.
    pub fn criteria(&self) -> Vec<Criterion> {
        match &self.objective {
            Objective::Metrics(criteria) => criteria.clone(),
            Objective::AccuracyAndLatency(loss) => loss.criteria(),
        }
    }

    /// Whether results are judged against a baseline.
    pub fn is_relative(&self) -> bool {
        matches!(self.objective, Objective::AccuracyAndLatency(_))
    }

    /// Whether there is a value that counts as good enough.
    pub fn has_target(&self) -> bool {
        self.is_relative() || self.criteria().iter().any(|criterion| criterion.target.is_some())
    }

    /// The metrics that every result must have: those of the objective, and then of the constraints.
    pub fn needs(&self) -> Vec<String> {
        let aims = self.criteria().into_iter().map(|criterion| criterion.metric);
        aims.chain(self.constraints.keys().cloned()).collect()
    }

    /// Whether `metric` helps to decide which result is the best. POT's winner is the fastest, whatever the weights.
    pub fn reads(&self, metric: &str) -> bool {
        self.needs().iter().any(|needed| needed == metric)
            || matches!(&self.objective, Objective::AccuracyAndLatency(loss) if metric == loss.cost())
    }

    /// The objectives that a result may be wanted for although it is behind on `metric`.
    pub fn rivals_of(&self, metric: &str) -> Vec<Criterion> {
        let mut criteria = self.criteria();
        if let Objective::AccuracyAndLatency(loss) = &self.objective {
            return vec![Criterion::new(loss.cost(), Direction::Minimize)];
        }
        let has_several = criteria.len() > 1;
        criteria.retain(|criterion| has_several && criterion.metric != metric);
        criteria
    }

    /// The place among a score's costs of the one that a curve of `metric` tells of; `None` if it is not clear.
    pub fn watched_place(&self, metric: &str) -> Option<usize> {
        match &self.objective {
            Objective::Metrics(only) if only.len() == 1 => Some(0),
            Objective::Metrics(several) => several.iter().position(|criterion| criterion.metric == metric),
            Objective::AccuracyAndLatency(_) => None,
        }
    }

    /// Checks that a result has a finite value for each metric that the goal reads.
    pub fn check(&self, metrics: &Metrics) -> Result<(), Error> {
        self.needs().into_iter().try_for_each(|name| match metrics.get(&name) {
            Some(value) if value.is_number() => Ok(()),
            Some(_) => Err(Error::NotFinite(name)),
            None => Err(Error::NoMetric {
                advice: spelling::advice(&name, metrics.keys().map(String::as_str)),
                name,
            }),
        })
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |Criterion { metric, direction, target }: &Criterion| {
            let verb = if *direction == Direction::Minimize { "minimize" } else { "maximize" };
            let target = target.map(|target| format!(" (target {target})")).unwrap_or_default();
            format!("{verb} {metric}{target}")
        };
        match &self.objective {
            Objective::Metrics(criteria) => {
                out.write_str(&criteria.iter().map(describe).collect::<Vec<_>>().join(", "))?
            }
            Objective::AccuracyAndLatency(loss) => write!(out, "{loss}")?,
        }
        for (metric, bounds) in &self.constraints {
            // A strict bound is kept as the next float within it.
            let mut side = |sign: char, bound: f64, beyond: f64| match beyond.to_string().len() + 3
                < bound.to_string().len()
            {
                true => write!(out, ", {metric} {sign} {beyond}"),
                false => write!(out, ", {metric} {sign}= {bound}"),
            };
            bounds.min.iter().try_for_each(|&min| side('>', min, min.next_down()))?;
            bounds.max.iter().try_for_each(|&max| side('<', max, max.next_up()))?;
        }
        Ok(())
    }
}

/// A goal together with the study's own baseline and preset, so that all nodes judge on one scale.
#[derive(Clone, Copy, Debug)]
pub struct Judge<'a> {
    /// What is wanted.
    pub goal: &'a Goal,
    /// What POT's loss is relative to.
    pub anchors: &'a Anchors,
}

impl Judge<'_> {
    /// A result's costs. `None` if a metric is missing, or POT's loss has no baseline yet.
    pub fn score(&self, metrics: &Metrics) -> Option<Score> {
        let value = |name: &String| metrics.get(name)?.as_f64();
        let costs = match &self.goal.objective {
            Objective::Metrics(criteria) => {
                criteria.iter().map(|criterion| criterion.cost_in(metrics)).collect::<Option<_>>()?
            }
            Objective::AccuracyAndLatency(loss) => vec![loss.assess(metrics, self.anchors)?.loss],
        };
        let mut excesses = Vec::new();
        for (metric, bounds) in &self.goal.constraints {
            let value = value(metric)?;
            // Relative to the bound, so that constraints in unlike units can be summed.
            let scale = |bound: f64| if bound == 0.0 { 1.0 } else { bound.abs() };
            excesses.extend(bounds.min.map(|min| (min - value) / scale(min)));
            excesses.extend(bounds.max.map(|max| (value - max) / scale(max)));
        }
        Some(Score { costs, excesses })
    }

    /// Whether a result keeps every constraint.
    pub fn is_feasible(&self, metrics: &Metrics) -> bool {
        self.score(metrics).is_some_and(|score| score.is_feasible())
    }

    /// Whether a result keeps every constraint and reaches every target.
    pub fn is_satisfied(&self, metrics: &Metrics) -> bool {
        let Some(score) = self.score(metrics).filter(Score::is_feasible) else { return false };
        match &self.goal.objective {
            Objective::Metrics(criteria) => (criteria.iter().zip(score.costs)).all(|(criterion, cost)| {
                criterion.target.is_none_or(|target| cost <= criterion.direction.cost(target))
            }),
            Objective::AccuracyAndLatency(loss) => {
                loss.assess(metrics, self.anchors).is_some_and(|found| found.is_accurate && found.is_fast)
            }
        }
    }

    /// The results whose `metrics` can be scored, from the best down. Ties keep their order.
    pub fn order<T: Copy>(
        &self,
        results: impl IntoIterator<Item = T>,
        metrics: fn(&T) -> &Metrics,
    ) -> Vec<T> {
        let (results, scores) = self.scored(results, metrics);
        let mut order = ranking::order(&Vec::from_iter(&scores));
        if let Objective::AccuracyAndLatency(loss) = &self.goal.objective {
            // POT's winner is the fastest accurate trial, whatever its loss.
            let preference = |&index: &usize| {
                (loss.assess(metrics(&results[index]), self.anchors))
                    .filter(|found| found.is_accurate && scores[index].is_feasible())
                    .map_or((f64::INFINITY, 0.0), |found| (-found.worth, found.accuracy_drop))
            };
            order.sort_by(|one, other| {
                let ((slowness, drop), (other_slowness, other_drop)) = (preference(one), preference(other));
                slowness.total_cmp(&other_slowness).then(drop.total_cmp(&other_drop))
            });
        }
        order.into_iter().map(|index| results[index]).collect()
    }

    /// The best result, or the Pareto front. With none feasible, the closest.
    pub fn best<T: Copy>(&self, results: impl IntoIterator<Item = T>, metrics: fn(&T) -> &Metrics) -> Vec<T> {
        let (results, scores) = self.scored(results, metrics);
        if !scores.iter().any(|score| score.costs.len() > 1 && score.is_feasible()) {
            return self.order(results, metrics).into_iter().take(1).collect();
        }
        ranking::front(&Vec::from_iter(&scores)).into_iter().map(|index| results[index]).collect()
    }

    fn scored<T>(
        &self,
        results: impl IntoIterator<Item = T>,
        metrics: fn(&T) -> &Metrics,
    ) -> (Vec<T>, Vec<Score>) {
        results
            .into_iter()
            .filter_map(|result| self.score(metrics(&result)).map(|score| (result, score)))
            .unzip()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::tests::params;
    use serde_json::json;

    fn best(goal: &Goal, anchors: &Anchors, results: &[(f64, f64)]) -> Vec<usize> {
        let results: Vec<Metrics> =
            results.iter().map(|(a, l)| params(json!({"accuracy": a, "latency_ms": l}))).collect();
        let best = Judge { goal, anchors }.best(results.iter().enumerate(), |(_, metrics)| metrics);
        best.into_iter().map(|(index, _)| index).collect()
    }

    #[test]
    fn the_best_is_feasible_or_else_closest() {
        let goal = Goal {
            objective: Objective::Metrics(vec![Criterion::new("accuracy", Direction::Maximize)]),
            constraints: [("latency_ms".into(), Bounds { min: None, max: Some(20.0) })].into(),
        };
        assert_eq!(best(&goal, &Anchors::default(), &[(0.7, 5.0), (0.9, 21.0), (0.8, 20.0)]), [2]);
        assert_eq!(best(&goal, &Anchors::default(), &[(0.9, 30.0), (0.1, 21.0)]), [1]);
    }

    #[test]
    fn several_objectives_give_their_front() {
        let criteria = vec![
            Criterion::new("accuracy", Direction::Maximize),
            Criterion::new("latency_ms", Direction::Minimize),
        ];
        let goal = Goal { objective: Objective::Metrics(criteria), constraints: BTreeMap::new() };
        assert_eq!(
            best(&goal, &Anchors::default(), &[(0.7, 5.0), (0.9, 21.0), (0.8, 22.0), (0.6, 5.0)]),
            [1, 0]
        );
    }

    #[test]
    fn pots_best_is_the_fastest_accurate_trial_even_when_latency_has_no_weight() {
        let loss = AccuracyAndLatency { latency_weight: 0.0, ..AccuracyAndLatency::default() };
        let goal = Goal { objective: Objective::AccuracyAndLatency(loss), constraints: BTreeMap::new() };
        let anchors =
            Anchors { baseline: Some(params(json!({"accuracy": 1.0, "latency_ms": 10}))), preset: None };
        assert_eq!(best(&goal, &anchors, &[(1.0, 9.0), (0.992, 5.0), (0.995, 5.0), (0.9, 1.0)]), [2]);
        assert_eq!(best(&goal, &anchors, &[(0.8, 1.0), (0.9, 9.0)]), [1]);
    }
}
