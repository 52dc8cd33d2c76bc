//! What a stage does about the trial that it is working on: check its hold, report progress, hand it back.

use std::collections::HashMap;
use std::time::Duration;

use muster_search::progress::{Other, Progress, Reports, Standing, learn_direction};

use super::Study;
use crate::event::Event;
use crate::{Error, Holder, Pruner, Result, State, Trial};

pub(super) fn winding_down_lease(number: u64) -> String {
    format!("ending-{number}")
}

impl Study {
    /// The holder of an attempt; `None` once it is finished, handed back or lost.
    pub fn holder_of(&self, number: u64, attempt: Option<u32>) -> Option<&Holder> {
        let open = self.ledger().open.get(&number)?;
        open.holder.as_ref().filter(|_| attempt.is_none_or(|attempt| attempt == open.trial.attempt))
    }

    /// Hands an attempt back at no cost, if it is still held.
    pub fn hand_back(&mut self, number: u64, attempt: Option<u32>) -> Result<()> {
        self.transact(|study| {
            let event = study.holder_of(number, attempt).map(|_| Event::Released { number, lost: false });
            Ok((event.into_iter().collect(), ()))
        })
    }

    /// Keeps the next attempt out of the trial's folder while this one saves its state.
    /// [`Study::end_lease`] on the result, or the end of `grace`, lets it in.
    pub fn begin_winding_down(&self, number: u64, grace: Duration) -> Result<Holder> {
        let holder = Holder { lease: winding_down_lease(number), seconds: grace.as_secs_f64(), stays: true };
        self.journal.connection.attempt(|store| store.renew(&self.journal.name, &holder.lease, grace))?;
        Ok(holder)
    }

    /// Checks that this study can rank `metrics` that are measured on a machine of this `kind`.
    pub fn check_hardware(&self, kind: &str, metrics: &[&str]) -> Result<()> {
        self.ledger().hardware.check(&self.definition.goal, kind, metrics).map_err(Error::Refused)
    }

    /// Publishes a running trial's reports, for other trials to be compared with.
    pub fn report_progress(&mut self, number: u64, reports: &Reports) -> Result<()> {
        self.transact(|study| {
            let is_open = study.ledger().open.contains_key(&number);
            Ok((Vec::from_iter(is_open.then(|| Event::Reported { number, reports: reports.clone() })), ()))
        })
    }

    /// The trials that have reported and not failed, but for `number`.
    fn others_than(&self, number: u64, pruner: &Pruner) -> Vec<Other<'_>> {
        let rivals = self.definition.goal.rivals_of(&pruner.metric);
        let first = self.definition.goal.criteria().remove(0);
        let complete: HashMap<u64, &Trial> =
            self.ledger().memory.complete().map(|trial| (trial.number, trial)).collect();
        let standing = |number: &u64, state: &State| match state {
            State::Running => Some(Standing::Running),
            State::Pruned => Some(Standing::Pruned),
            State::Failed => None,
            State::Complete => {
                let metrics = &complete.get(number)?.metrics;
                Some(Standing::Complete {
                    cost: first.cost_in(metrics)?,
                    rival_costs: rivals
                        .iter()
                        .map(|rival| rival.cost_in(metrics).unwrap_or(f64::INFINITY))
                        .collect(),
                    is_feasible: self.judge().score(metrics)?.is_feasible(),
                })
            }
        };
        let others = self.ledger().curves.iter().filter(|(other, _)| **other != number);
        others
            .filter_map(|(other, (reports, state))| {
                Some(Other { reports, standing: standing(other, state)? })
            })
            .collect()
    }

    /// Whether the study's pruner stops a trial at its latest report.
    pub fn should_prune(&self, number: u64, progress: &Progress) -> bool {
        let is_reference =
            self.ledger().open.get(&number).is_some_and(|open| self.role_of(&open.trial.params).is_some());
        let has_constraints = !self.definition.goal.constraints.is_empty();
        self.definition.pruner.as_ref().filter(|_| !is_reference).is_some_and(|pruner| {
            progress.should_stop(pruner.rule, &self.others_than(number, pruner), has_constraints)
        })
    }

    /// The last step that a trial reported and its best cost by then, unless it ended on no number.
    pub(super) fn progress_of(&self, trial: &Trial) -> Option<(f64, f64)> {
        let (pruner, (reports, _)) =
            (self.definition.pruner.as_ref()?, self.ledger().curves.get(&trial.number)?);
        if trial.metrics.get(&pruner.metric).is_some_and(|value| value.is_null()) {
            return None;
        }
        let is_mirrored = reports.mirrored.is_some()
            && learn_direction(&self.others_than(trial.number, pruner)) == Some(true);
        reports.facing(is_mirrored)?.last()
    }

    /// How long all but the slowest tenth of recent complete trials took.
    pub fn usual_duration(&self) -> Option<Duration> {
        let mut seconds: Vec<f64> =
            self.ledger().memory.complete().filter_map(|trial| trial.seconds()).collect();
        let recent = seconds.len().saturating_sub(50);
        let recent = &mut seconds[recent..];
        recent.sort_by(f64::total_cmp);
        Duration::try_from_secs_f64(*recent.get(recent.len() * 9 / 10)?).ok()
    }
}
