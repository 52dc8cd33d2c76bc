//! Finds where in a space some kind of trial gathers, such as those that ran out of memory.

use std::fmt;

use serde::Serialize;

use crate::space::{Domain, Parameter, Point, Space};

/// A longer description would not be read.
const MAX_CONDITIONS: usize = 3;
/// By how many nats a condition must explain more than the best of so many tries would by chance.
const MARGIN: f64 = 4.5;

/// A few conditions on parameters, and the trials that meet them all.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Region {
    /// Such as `batch >= 256`.
    pub conditions: Vec<String>,
    /// How many of the sought trials lie in it.
    pub hits: usize,
    /// How many trials of either kind do.
    pub trials: usize,
}

impl fmt::Display for Region {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({} of {} trials there)", self.conditions.join(" and "), self.hits, self.trials)
    }
}

/// A trial, and whether it is of the sought kind.
type Case<'a> = (&'a Point, bool);

/// The log likelihood of so many hits among so many trials, at their own rate.
fn fit(hits: usize, trials: usize) -> f64 {
    let term =
        |count: usize| if count == 0 { 0.0 } else { count as f64 * (count as f64 / trials as f64).ln() };
    term(hits) + term(trials - hits)
}

/// The coordinates from `low` to `high` along one parameter.
#[derive(Clone, Copy)]
struct Cut {
    gain: f64,
    axis: usize,
    low: f64,
    high: f64,
}

/// Every choice along `axis`, or every end of its range, in which hits are more common than outside.
fn cuts(cases: &[Case<'_>], axis: usize, domain: &Domain) -> Vec<Cut> {
    let count_hits = |cases: &[Case<'_>]| cases.iter().filter(|(_, is_hit)| *is_hit).count();
    let mut active = Vec::from_iter(cases.iter().copied().filter(|(point, _)| !point[axis].is_nan()));
    active.sort_by(|one, other| one.0[axis].total_cmp(&other.0[axis]));
    let (all_hits, active_hits) = (count_hits(cases), count_hits(&active));
    let cut = |low: f64, high: f64, hits: usize, trials: usize| {
        let gain =
            fit(hits, trials) + fit(all_hits - hits, cases.len() - trials) - fit(all_hits, cases.len());
        (hits * cases.len() > all_hits * trials).then_some(Cut { gain, axis, low, high })
    };
    let (mut found, mut hits_below, mut below) = (Vec::new(), 0, 0);
    for equals in active.chunk_by(|one, other| one.0[axis] == other.0[axis]) {
        let (at, hits) = (equals[0].0[axis], count_hits(equals));
        match domain {
            Domain::Choices(_) => found.extend(cut(at, at, hits, equals.len())),
            Domain::Range(_) => {
                found.extend(cut(at, f64::INFINITY, active_hits - hits_below, active.len() - below));
                found.extend(cut(f64::NEG_INFINITY, at, hits_below + hits, below + equals.len()));
            }
        }
        (hits_below, below) = (hits_below + hits, below + equals.len());
    }
    found
}

fn describe(Parameter { name, domain, .. }: &Parameter, Cut { low, high, .. }: Cut) -> String {
    let (sign, at) = match (low.is_finite(), high.is_finite()) {
        (true, true) => ("=", low),
        (true, false) => (">=", low),
        _ => ("<=", high),
    };
    let value = domain.value_at(at);
    let rounded = value.as_f64().filter(|_| domain.count().is_none()).map(|number| format!("{number:.2e}"));
    let rounded = rounded.and_then(|text| text.parse::<f64>().ok());
    format!("{name} {sign} {}", rounded.map_or(value, Into::into))
}

impl Region {
    /// The region that tells the `sought` points from the `others`; `None` if none does so beyond chance.
    pub fn of(space: &Space, sought: &[Point], others: &[Point]) -> Option<Self> {
        let parameters = space.parameters();
        let mut cases: Vec<Case<'_>> = sought.iter().map(|point| (point, true)).collect();
        cases.extend(others.iter().map(|point| (point, false)));
        let mut conditions = Vec::new();
        while conditions.len() < MAX_CONDITIONS {
            let all = (0..).zip(parameters).flat_map(|(axis, own)| cuts(&cases, axis, &own.domain));
            let by_chance = (parameters.len() as f64 * (cases.len() as f64).ln()).ln() + MARGIN;
            let best =
                all.filter(|cut| cut.gain > by_chance).max_by(|one, other| one.gain.total_cmp(&other.gain));
            let Some(cut) = best else { break };
            cases.retain(|(point, _)| (cut.low..=cut.high).contains(&point[cut.axis]));
            conditions.push(describe(&parameters[cut.axis], cut));
        }
        let hits = cases.iter().filter(|(_, is_hit)| *is_hit).count();
        (!conditions.is_empty()).then_some(Self { conditions, hits, trials: cases.len() })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::space::Random;

    fn region(seed: u64, mut is_sought: impl FnMut(&Point, &mut Random) -> bool) -> Option<Region> {
        let space =
            Space::from_shorthand(&["batch=1..8", "opt=sgd,adam", "lr=1e-4..1:log", "m=0.0..1 if opt=sgd"]);
        let (space, random) = (space.unwrap(), &mut Random::seed_from_u64(seed));
        let points = Vec::from_iter((0..100).map(|_| space.random_point(random)));
        let (sought, others): (Vec<_>, Vec<_>) =
            points.into_iter().partition(|point| is_sought(point, random));
        Region::of(&space, &sought, &others)
    }

    #[test]
    fn a_corner_is_found_and_scattered_trials_have_no_region() {
        let corner = region(1, |point, _| point[0] > 0.625 && point[1] == 1.0).unwrap();
        assert_eq!(corner.hits, corner.trials);
        assert_eq!(corner.conditions, ["batch >= 6", "opt = \"adam\""]);
        let by_chance = (0..200).filter_map(|seed| region(seed, |_, random| random.random_bool(0.2))).count();
        assert!(by_chance <= 6, "{by_chance}");
    }
}
