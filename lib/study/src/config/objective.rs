//! From a config's `objective`, `constraints`, `pruner` and POT's loss keys to checked values.

use std::collections::{BTreeMap, BTreeSet};

use muster_formats::spelling;
use muster_search::goal::{Bounds, Criterion, Direction, Goal, Objective};
use muster_search::pot::AccuracyAndLatency;
use muster_search::pruner::Rule;

use super::PrunerKind;
use super::written::{self, Names, Settings, Target};
use crate::Pruner;

fn names(written: Option<Names>) -> Vec<String> {
    match written {
        None => Vec::new(),
        Some(Names::One(name)) => vec![name],
        Some(Names::Several(names)) => names,
    }
}

/// The criteria in a fixed order, so that two configs that want the same compare equal.
pub(super) fn criteria(minimize: Vec<String>, maximize: Vec<String>) -> Result<Vec<Criterion>, String> {
    let with = |names: Vec<String>, direction| {
        names.into_iter().map(move |metric| Criterion { metric, direction, target: None })
    };
    let criteria: Vec<Criterion> =
        with(maximize, Direction::Maximize).chain(with(minimize, Direction::Minimize)).collect();
    let mut seen = BTreeSet::new();
    match criteria.iter().find(|criterion| !seen.insert(criterion.metric.clone())) {
        Some(repeated) => Err(format!("the objective names {:?} twice; remove one", repeated.metric)),
        None if criteria.is_empty() => {
            Err("the objective names no metric; add \"minimize\" or \"maximize\"".into())
        }
        None => Ok(criteria),
    }
}

pub(super) fn of_metrics(written: written::Objective) -> Result<Objective, String> {
    let mut criteria = criteria(names(written.minimize), names(written.maximize))?;
    let targets = match (written.target, &criteria[..]) {
        (None, _) => BTreeMap::new(),
        (Some(Target::One(target)), [only]) => [(only.metric.clone(), target)].into(),
        (Some(Target::One(_)), _) => {
            return Err("with several objectives, write \"target\": {\"METRIC\": VALUE}".into());
        }
        (Some(Target::Several(targets)), _) => targets,
    };
    for (metric, target) in targets {
        let advice = spelling::advice(&metric, criteria.iter().map(|criterion| criterion.metric.as_str()));
        let criterion = criteria.iter_mut().find(|criterion| criterion.metric == metric);
        criterion.ok_or_else(|| format!("the target {metric:?} is no objective; {advice}"))?.target =
            Some(target);
    }
    Ok(Objective::Metrics(criteria))
}

pub(super) fn of_pot(settings: &Settings, has_baseline: bool) -> Result<Objective, String> {
    let usual = AccuracyAndLatency::default();
    let checked = |key: &str, given: Option<f64>, usual: f64, is_right: fn(f64) -> bool, wanted: &str| {
        let value = given.unwrap_or(usual);
        if is_right(value) { Ok(value) } else { Err(format!("{key} is {value}; make it {wanted}")) }
    };
    let not_negative = |key, given, usual| checked(key, given, usual, |value| value >= 0.0, "0 or more");
    let metric = settings.metrics.first();
    Ok(Objective::AccuracyAndLatency(AccuracyAndLatency {
        // As in POT, a measured baseline overrules a stated one.
        baseline_value: metric.and_then(|metric| metric.baseline_value).filter(|_| !has_baseline),
        accuracy_loss: not_negative("accuracy_loss", settings.accuracy_loss, usual.accuracy_loss)?,
        latency_reduce: checked(
            "latency_reduce",
            settings.latency_reduce,
            usual.latency_reduce,
            |ratio| ratio > 0.0,
            "positive",
        )?,
        accuracy_weight: not_negative("accuracy_weight", settings.accuracy_weight, usual.accuracy_weight)?,
        latency_weight: not_negative("latency_weight", settings.latency_weight, usual.latency_weight)?,
        quantization_ratio_weight: not_negative(
            "quantization_ratio_weight",
            settings.quantization_ratio_weight,
            0.0,
        )?,
        expected_quantization_ratio: checked(
            "expected_quantization_ratio",
            settings.expected_quantization_ratio,
            usual.expected_quantization_ratio,
            |share| 0.0 < share && share < 1.0,
            "more than 0 and less than 1",
        )?,
        metric: metric.map_or(usual.metric, |metric| metric.name.clone()),
    }))
}

pub(super) fn check_constraints(constraints: &BTreeMap<String, Bounds>) -> Result<(), String> {
    constraints.iter().try_for_each(|(metric, bounds)| match (bounds.min, bounds.max) {
        (None, None) => Err(format!("the constraint on {metric:?} is empty; add \"min\" or \"max\"")),
        (Some(min), Some(max)) if min > max => {
            Err(format!("the constraint on {metric:?} has min above max; swap them"))
        }
        _ => Ok(()),
    })
}

pub(super) fn pruner(written: &written::Pruner, goal: &Goal) -> Result<Pruner, String> {
    let rule = match written.kind {
        PrunerKind::Median if written.min_steps.or(written.reduction_factor).is_some() => {
            return Err("min_steps and reduction_factor belong to the pruner \"halving\"; remove them".into());
        }
        PrunerKind::Halving if written.startup_trials.is_some() || written.warmup_steps.is_some() => {
            return Err("startup_trials and warmup_steps belong to the pruner \"median\"; remove them".into());
        }
        PrunerKind::Median => Rule::Median {
            startup_trials: written.startup_trials.unwrap_or(5),
            warmup_steps: written.warmup_steps.unwrap_or(0.0),
        },
        PrunerKind::Halving => {
            match (written.min_steps.unwrap_or(1.0), written.reduction_factor.unwrap_or(3.0)) {
                (min_steps, reduction_factor) if min_steps > 0.0 && reduction_factor >= 1.1 => {
                    Rule::Halving { min_steps, reduction_factor }
                }
                _ => {
                    return Err(
                        "the pruner needs a positive min_steps and a reduction_factor of 1.1 or more".into(),
                    );
                }
            }
        }
    };
    let criteria = goal.criteria();
    let metric = match (&written.metric, &goal.objective) {
        (Some(metric), _) => metric,
        (None, Objective::Metrics(several)) if several.len() > 1 => {
            return Err("with several objectives, say which \"metric\" the pruner compares".into());
        }
        (None, _) => &criteria[0].metric,
    };
    let own =
        criteria.iter().find(|criterion| criterion.metric == *metric).map(|criterion| criterion.direction);
    if own.zip(written.direction).is_some_and(|(own, stated)| own != stated) {
        return Err(format!("the pruner's direction is not that of the objective {metric:?}; remove it"));
    }
    Ok(Pruner {
        rule,
        metric: metric.clone(),
        direction: written.direction.or(own).unwrap_or(criteria[0].direction),
        is_direction_stated: written.direction.is_some(),
        step: written.step.clone(),
    })
}
