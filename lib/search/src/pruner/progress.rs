//! What a trial has reported while it ran, and whether that is a reason to stop it.
//!
//! A [`Pruner`] only compares curves. This module decides which curves may be compared, and which way up, so that no
//! trial is stopped for being behind one that could not take its place.

use serde::{Deserialize, Serialize};

use crate::{Criterion, Curve, Judge, Metrics, Pruner, Setting};

/// A metric's direction is learnt from at least this many complete trials, and at most from the latest so many.
const LEARNT_FROM_AT_LEAST: f64 = 3.0;
const LEARNT_FROM_LATEST: usize = 50;
/// The least rank correlation with the objective at which a metric may stand in for it.
const LEAST_AGREEMENT: f64 = 0.5;

/// The part of a trial's progress that other trials are compared with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Reports {
    /// The best cost so far.
    pub curve: Curve,
    /// The same for the opposite direction, if the metric's is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirrored: Option<Curve>,
    /// Whether any report was no finite number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gaps: bool,
}

impl Reports {
    /// The curve as reported, or the mirrored one.
    pub fn facing(&self, is_mirrored: bool) -> Option<&Curve> {
        if is_mirrored { self.mirrored.as_ref() } else { Some(&self.curve) }
    }
}

/// How another trial stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// It is still running.
    Running,
    /// It was stopped early.
    Pruned,
    /// It ran to its end.
    Complete {
        /// Its cost on the first objective.
        cost: f64,
        /// Its costs on the objectives that the pruner does not watch.
        rival_costs: Vec<f64>,
        /// Whether it keeps the constraints.
        is_feasible: bool,
    },
}

impl Standing {
    /// That of a complete trial. `rivals` are the objectives that the pruner does not watch.
    pub fn of_complete(metrics: &Metrics, judge: Judge<'_>, rivals: &[Criterion]) -> Option<Self> {
        Some(Self::Complete {
            cost: judge.goal.criteria()[0].cost_in(metrics)?,
            rival_costs: rivals.iter().map(|rival| rival.cost_in(metrics).unwrap_or(f64::INFINITY)).collect(),
            is_feasible: judge.score(metrics)?.is_feasible(),
        })
    }
}

/// Another trial that has reported, and has not failed.
#[derive(Clone, Debug)]
pub struct Peer<'a> {
    /// What it reported.
    pub reports: &'a Reports,
    /// What became of it.
    pub standing: Standing,
}

impl Peer<'_> {
    fn is_complete(&self) -> bool {
        matches!(self.standing, Standing::Complete { .. })
    }
}

/// Kendall's rank correlation, without the pairs that tie.
fn agreement(pairs: &[(f64, f64)]) -> f64 {
    let (mut balance, mut untied) = (0.0, 0.0_f64);
    for (index, one) in pairs.iter().enumerate() {
        for other in pairs[..index].iter().filter(|other| other.0 != one.0 && other.1 != one.1) {
            balance += if (one.0 < other.0) == (one.1 < other.1) { 1.0 } else { -1.0 };
            untied += 1.0;
        }
    }
    balance / untied.max(LEARNT_FROM_AT_LEAST)
}

/// Whether the mirrored curves are those that rank complete trials as the objective does; `None` if neither do.
pub fn learn_direction(others: &[Peer<'_>]) -> Option<bool> {
    let agreement_of = |is_mirrored: bool| {
        let pair = |other: &Peer<'_>| match other.standing {
            Standing::Complete { cost, .. } => Some((other.reports.facing(is_mirrored)?.last()?.1, cost)),
            _ => None,
        };
        agreement(&others.iter().rev().filter_map(pair).take(LEARNT_FROM_LATEST).collect::<Vec<_>>())
    };
    let (plain, mirrored) = (agreement_of(false), agreement_of(true));
    (plain.max(mirrored) >= LEAST_AGREEMENT).then_some(mirrored > plain)
}

/// The progress of the trial that a stage is running.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(crate) reports: Reports,
    step: Option<f64>,
    previous_step: Option<f64>,
    /// How many of the latest reports were no finite number.
    gaps_in_a_row: u32,
    rival_costs: Vec<Option<f64>>,
    /// Whether one of those has ever fallen, so that its latest value is no floor for its last.
    has_rival_improved: bool,
}

impl Progress {
    /// Before the first report.
    pub fn new(is_direction_known: bool) -> Self {
        let mirrored = (!is_direction_known).then(Curve::default);
        Self { reports: Reports { mirrored, ..Reports::default() }, ..Self::default() }
    }

    /// Adds a report, whose `cost` may be NaN, and says whether it advanced the step. If not, it is ignored.
    pub fn push(&mut self, step: f64, cost: f64, rival_costs: Vec<Option<f64>>) -> bool {
        if self.step.is_some_and(|last| step <= last) {
            return false;
        }
        self.previous_step = self.step.replace(step);
        self.gaps_in_a_row = if cost.is_finite() { 0 } else { self.gaps_in_a_row + 1 };
        self.reports.has_gaps |= !cost.is_finite();
        let mirrored = self.reports.mirrored.as_mut().map(|curve| (curve, -cost));
        for (curve, cost) in mirrored.into_iter().chain([(&mut self.reports.curve, cost)]) {
            let best = curve.last().map(|(_, best)| best);
            if let Some(cost) = Some(cost).filter(|cost| cost.is_finite()).or(best) {
                curve.push(step, cost);
            }
        }
        self.has_rival_improved |=
            rival_costs.iter().zip(&self.rival_costs).any(|(now, before)| now < before);
        self.rival_costs = rival_costs;
        true
    }

    /// A short copy of the reports; `None` if there were none.
    pub fn reports(&self) -> Option<Reports> {
        let Reports { curve, mirrored, has_gaps } = &self.reports;
        self.step.map(|_| Reports {
            curve: curve.thinned(),
            mirrored: mirrored.as_ref().map(Curve::thinned),
            has_gaps: *has_gaps,
        })
    }

    /// Whether `pruner` judges the latest report.
    pub fn is_at_checkpoint(&self, pruner: Pruner) -> bool {
        self.step.is_some_and(|step| pruner.is_checkpoint(self.previous_step, step))
    }

    /// Whether it has never reported a number, or twice in a row has not. One overflow may pass.
    pub fn seems_diverged(&self) -> bool {
        self.gaps_in_a_row >= 2 || (self.gaps_in_a_row == 1 && self.reports.curve.last().is_none())
    }

    /// For each objective that is not watched, a cost that this trial has reported and will not end below.
    fn rival_floors(&self) -> Vec<Option<f64>> {
        let are_floors = self.previous_step.is_some() && !self.has_rival_improved;
        self.rival_costs.iter().map(|cost| cost.filter(|_| are_floors)).collect()
    }

    /// Whether a trial that `standing` describes would be preferred to this one, if it led on the watched metric.
    fn could_lose_to(&self, standing: &Standing, has_constraints: bool) -> bool {
        match standing {
            Standing::Complete { rival_costs, is_feasible, .. } => {
                let is_no_worse = |(theirs, own): (&f64, Option<f64>)| own.is_some_and(|own| *theirs <= own);
                *is_feasible && rival_costs.iter().zip(self.rival_floors()).all(is_no_worse)
            }
            Standing::Pruned => self.rival_costs.is_empty(),
            Standing::Running => self.rival_costs.is_empty() && !has_constraints,
        }
    }

    /// Whether the trial should stop at its latest report. Only [`Pruner::Auto`] asks for its `setting`.
    pub fn should_stop<'a>(
        &self,
        pruner: Pruner,
        others: &[Peer<'_>],
        has_constraints: bool,
        setting: &dyn Fn() -> Option<Setting<'a>>,
    ) -> bool {
        let Some(step) = self.step.filter(|&step| pruner.is_checkpoint(None, step)) else { return false };
        let complete = || others.iter().filter(|other| other.is_complete()).map(|other| other.reports);
        let longest = complete().filter_map(|reports| Some(reports.curve.last()?.0)).reduce(f64::max);
        if longest.is_some_and(|longest| step >= longest) {
            // The trial is about to finish, so stopping it would lose a result and save nothing.
            return false;
        }
        // Some commands print NaN for a step without a validation, and then complete trials have such gaps too.
        if self.seems_diverged()
            && complete().all(|reports| !reports.has_gaps)
            && complete().any(|reports| reports.curve.at(step).is_some())
        {
            return true;
        }
        let is_mirrored = if self.reports.mirrored.is_some() { learn_direction(others) } else { Some(false) };
        let Some(is_mirrored) = is_mirrored.filter(|_| self.is_at_checkpoint(pruner)) else { return false };
        let curve = self.reports.facing(is_mirrored);
        if pruner == Pruner::Auto
            && let Some(verdict) = setting().and_then(|own| own.judged_hopeless(curve?, self.rival_floors()))
        {
            return verdict;
        }
        let cost = curve.and_then(Curve::last).map_or(f64::INFINITY, |(_, best)| best);
        let peers =
            (others.iter().filter(|other| other.is_complete() || matches!(pruner, Pruner::Halving(_))))
                .filter(|other| self.could_lose_to(&other.standing, has_constraints));
        pruner.is_behind(cost, peers.filter_map(|peer| peer.reports.facing(is_mirrored)?.at(step)).collect())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const MEDIAN: Pruner = Pruner::Median(crate::Median { startup_trials: 1, warmup_steps: 0.0 });
    const NAN: f64 = f64::NAN;

    pub fn progress(is_direction_known: bool, costs: &[f64], rival_costs: &[f64]) -> Progress {
        let mut progress = Progress::new(is_direction_known);
        for (step, &cost) in costs.iter().enumerate() {
            progress.push(
                step as f64 + 1.0,
                cost,
                rival_costs.get(step).map(|&cost| Some(cost)).into_iter().collect(),
            );
        }
        progress
    }

    fn complete(cost: f64, rival_costs: &[f64], is_feasible: bool) -> Standing {
        Standing::Complete { cost, rival_costs: rival_costs.to_vec(), is_feasible }
    }

    fn stops(own: &Progress, others: &[([f64; 4], Standing)]) -> bool {
        let is_known = own.reports.mirrored.is_none();
        let reports: Vec<_> =
            others.iter().map(|(costs, _)| progress(is_known, costs, &[]).reports).collect();
        let other =
            |(reports, (_, standing)): (_, &(_, Standing))| Peer { reports, standing: standing.clone() };
        own.should_stop(MEDIAN, &reports.iter().zip(others).map(other).collect::<Vec<_>>(), true, &|| None)
    }

    #[test]
    fn only_a_trial_that_keeps_the_constraints_stops_another_and_never_at_its_last_step() {
        let leader = |is_feasible| [([1.0; 4], complete(1.0, &[], is_feasible))];
        assert!(stops(&progress(true, &[2.0], &[]), &leader(true)));
        assert!(!stops(&progress(true, &[2.0], &[]), &leader(false)));
        assert!(!stops(&progress(true, &[2.0; 4], &[]), &leader(true)));
    }

    #[test]
    fn on_a_front_only_a_trial_that_is_no_worse_in_the_rest_stops_another() {
        let leader = [([1.0; 4], complete(1.0, &[5.0], true))];
        for (sizes, is_stopped) in
            [([6.0, 6.0], true), ([5.0, 7.0], true), ([4.0, 4.0], false), ([9.0, 8.0], false)]
        {
            assert_eq!(stops(&progress(true, &[2.0; 2], &sizes), &leader), is_stopped, "{sizes:?}");
        }
    }

    #[test]
    fn a_stand_ins_direction_is_learnt_and_an_unrelated_one_stops_nothing() {
        let others = |objectives: [f64; 4]| -> Vec<_> {
            (1..)
                .zip(objectives)
                .map(|(value, cost)| ([f64::from(value); 4], complete(cost, &[], true)))
                .collect()
        };
        for (objectives, stopped) in [
            ([1.0, 2.0, 3.0, 4.0], [false, true]),
            ([4.0, 3.0, 2.0, 1.0], [true, false]),
            ([2.0, 4.0, 1.0, 3.0], [false, false]),
        ] {
            assert_eq!(
                [0.0, 9.0].map(|value| stops(&progress(false, &[value], &[]), &others(objectives))),
                stopped
            );
        }
        assert!(!stops(&progress(false, &[9.0], &[]), &others([1.0, 2.0, 3.0, 4.0])[..2]));
    }

    #[test]
    fn nan_stops_a_trial_unless_it_is_single_or_usual() {
        let (steady, gappy) = ([1.0; 4], [1.0, NAN, NAN, 1.0]);
        for (own, other, is_stopped) in [
            (&[NAN][..], steady, true),
            (&[0.0, NAN], steady, false),
            (&[0.0, NAN, NAN], steady, true),
            (&[0.0, NAN, NAN], gappy, false),
            (&[NAN, NAN], gappy, true),
            (&[NAN], [NAN, 1.0, 1.0, 1.0], false),
        ] {
            assert_eq!(
                stops(&progress(true, own, &[]), &[(other, complete(1.0, &[], true))]),
                is_stopped,
                "{own:?}"
            );
        }
    }
}
