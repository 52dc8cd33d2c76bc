//! From a config's `objective`, `constraints`, `pruner` and POT's loss keys to checked values.

use std::collections::{BTreeMap, BTreeSet};

use muster_formats::spelling;
use muster_search::pot::{AccuracyAndLatency, LATENCY};
use muster_search::{Bounds, Comparison, Criterion, Direction, Goal, Halving, Median, Objective, Pruner};

use super::PrunerKind;
use super::written::{self, Names, Settings, Target};
use crate::{Error, LATENCIES, Pruning, Result};

fn names(written: Option<Names>) -> Vec<String> {
    match written {
        None => Vec::new(),
        Some(Names::One(name)) => vec![name],
        Some(Names::Several(names)) => names,
    }
}

/// The criteria in a fixed order, so that two configs that want the same compare equal.
pub(super) fn criteria(minimize: Vec<String>, maximize: Vec<String>) -> Result<Vec<Criterion>> {
    let with = |names: Vec<String>, direction| {
        names.into_iter().map(move |metric| Criterion::new(metric, direction))
    };
    let criteria: Vec<Criterion> =
        with(maximize, Direction::Maximize).chain(with(minimize, Direction::Minimize)).collect();
    let mut seen = BTreeSet::new();
    match criteria.iter().find(|criterion| !seen.insert(criterion.metric.clone())) {
        Some(repeated) => Err(Error::RepeatedObjective(repeated.metric.clone())),
        None if criteria.is_empty() => Err(Error::Misfit {
            subject: "the objective",
            fault: "names no metric; add \"minimize\" or \"maximize\"",
        }),
        None => Ok(criteria),
    }
}

pub(super) fn of_metrics(written: written::Objective) -> Result<Objective> {
    let mut criteria = criteria(names(written.minimize), names(written.maximize))?;
    let targets = match (written.target, &criteria[..]) {
        (None, _) => BTreeMap::new(),
        (Some(Target::One(target)), [only]) => [(only.metric.clone(), target)].into(),
        (Some(Target::One(_)), _) => {
            let fault = "write \"target\": {\"METRIC\": VALUE}";
            return Err(Error::Misfit { subject: "with several objectives,", fault });
        }
        (Some(Target::Several(targets)), _) => targets,
    };
    for (metric, target) in targets {
        let advice = spelling::advice(&metric, criteria.iter().map(|criterion| criterion.metric.as_str()));
        let criterion = criteria.iter_mut().find(|criterion| criterion.metric == metric);
        criterion.ok_or(Error::UnknownTarget { metric, advice })?.target = Some(target);
    }
    Ok(Objective::Metrics(criteria))
}

pub(super) fn checked(
    key: &str,
    given: Option<f64>,
    is_right: fn(f64) -> bool,
    wanted: &'static str,
) -> Result<Option<f64>> {
    let wrong = given.filter(|&value| !is_right(value));
    wrong
        .map_or(Ok(given), |value| Err(Error::Invalid { name: key.into(), value: value.to_string(), wanted }))
}

pub(super) fn of_pot(given: &Settings, has_baseline: bool) -> Result<Objective> {
    let usual = AccuracyAndLatency::default();
    let not_negative = |key, given| checked(key, given, |value| value >= 0.0, "0 or more");
    let positive = |key, given| checked(key, given, |value| value > 0.0, "positive");
    let share =
        |key, given| checked(key, given, |value| 0.0 < value && value < 1.0, "more than 0 and less than 1");
    let metric = given.metrics.first();
    Ok(Objective::AccuracyAndLatency(AccuracyAndLatency {
        minimize: given.minimize.clone().filter(|name| name != LATENCY),
        // As in POT, a measured baseline overrules a stated one.
        baseline_value: metric.and_then(|metric| metric.baseline_value).filter(|_| !has_baseline),
        accuracy_loss: not_negative("accuracy_loss", given.accuracy_loss)?.unwrap_or(usual.accuracy_loss),
        accuracy_margin: not_negative("accuracy_margin", given.accuracy_margin)?,
        latency_reduce: positive("latency_reduce", given.latency_reduce)?.unwrap_or(usual.latency_reduce),
        accuracy_weight: not_negative("accuracy_weight", given.accuracy_weight)?
            .unwrap_or(usual.accuracy_weight),
        latency_weight: not_negative("latency_weight", given.latency_weight)?.unwrap_or(usual.latency_weight),
        quantization_ratio_weight: not_negative(
            "quantization_ratio_weight",
            given.quantization_ratio_weight,
        )?
        .unwrap_or(usual.quantization_ratio_weight),
        expected_quantization_ratio: share("expected_quantization_ratio", given.expected_quantization_ratio)?
            .unwrap_or(usual.expected_quantization_ratio),
        metric: metric.map_or(usual.metric, |metric| metric.name.clone()),
    }))
}

pub(super) fn check_constraints(constraints: &BTreeMap<String, Bounds>) -> Result<()> {
    constraints.iter().try_for_each(|(metric, bounds)| {
        let fault = match (bounds.min, bounds.max) {
            (None, None) => "is empty; add \"min\" or \"max\"",
            (Some(min), Some(max)) if min > max => "has min above max; swap them",
            _ => return Ok(()),
        };
        Err(Error::BadConstraint { metric: metric.clone(), fault })
    })
}

/// Puts `limits` in the place of the constraints on their metrics.
pub(crate) fn constrain(constraints: &mut BTreeMap<String, Bounds>, limits: &[Comparison]) -> Result<()> {
    constraints.retain(|metric, _| limits.iter().all(|limit| limit.name != *metric));
    for Comparison { name, bounds } in limits {
        let own = constraints.entry(name.clone()).or_insert(*bounds);
        own.min = own.min.into_iter().chain(bounds.min).reduce(f64::max);
        own.max = own.max.into_iter().chain(bounds.max).reduce(f64::min);
    }
    check_constraints(constraints)
}

pub(super) fn pruner(written: &written::Pruner, goal: &Goal) -> Result<Pruning> {
    let misfit = |subject, fault| Err(Error::Misfit { subject, fault });
    let min_steps = written.min_steps.unwrap_or(1.0);
    let reduction_factor = written.reduction_factor.unwrap_or(3.0);
    let rule = match written.kind {
        PrunerKind::Auto
            if written.startup_trials.is_some()
                || written.warmup_steps.or(written.min_steps).or(written.reduction_factor).is_some() =>
        {
            return misfit(
                "the pruner \"auto\"",
                "has only \"metric\", \"direction\" and \"step\"; remove the rest",
            );
        }
        PrunerKind::Auto => Pruner::Auto,
        PrunerKind::Median if written.min_steps.or(written.reduction_factor).is_some() => {
            return misfit("min_steps and reduction_factor", "belong to the pruner \"halving\"; remove them");
        }
        PrunerKind::Median => Pruner::Median(Median {
            startup_trials: written.startup_trials.unwrap_or(5),
            warmup_steps: written.warmup_steps.unwrap_or(0.0),
        }),
        PrunerKind::Halving if written.startup_trials.is_some() || written.warmup_steps.is_some() => {
            return misfit("startup_trials and warmup_steps", "belong to the pruner \"median\"; remove them");
        }
        PrunerKind::Halving if min_steps <= 0.0 || reduction_factor < 1.1 => {
            return misfit("the pruner", "needs a positive min_steps and a reduction_factor of 1.1 or more");
        }
        PrunerKind::Halving => Pruner::Halving(Halving { min_steps, reduction_factor }),
    };
    let criteria = goal.criteria();
    let metric = match (&written.metric, &goal.objective) {
        (Some(metric), _) => metric,
        // A latency is measured after the command, and has no curve.
        (None, _) if rule == Pruner::Auto => {
            &criteria
                .iter()
                .find(|own| !LATENCIES.contains(&own.metric.as_str()))
                .unwrap_or(&criteria[0])
                .metric
        }
        (None, Objective::Metrics(several)) if several.len() > 1 => {
            return misfit("with several objectives,", "say which \"metric\" the pruner compares");
        }
        (None, _) => &criteria[0].metric,
    };
    let own =
        criteria.iter().find(|criterion| criterion.metric == *metric).map(|criterion| criterion.direction);
    if own.zip(written.direction).is_some_and(|(own, stated)| own != stated) {
        return Err(Error::PrunerDirection(metric.clone()));
    }
    Ok(Pruning {
        rule,
        metric: metric.clone(),
        direction: written.direction.or(own).unwrap_or(criteria[0].direction),
        is_direction_stated: written.direction.is_some(),
        step: written.step.clone(),
    })
}
