//! What a stage does about the trial that it is working on: check its hold, report progress, hand it back.

use std::collections::HashMap;
use std::time::Duration;

use muster_search::{Peer, Progress, Reports, Setting, Standing, learn_direction};

use super::Study;
use crate::event::Event;
use crate::ledger::Open;
use crate::{Definition, Holder, Pruning, Result, State, Trial};

pub(super) fn winding_down_lease(number: u64) -> String {
    format!("ending-{number}")
}

impl Study {
    /// The holder of an attempt; `None` once it is finished, handed back or lost.
    pub(crate) fn holder_of(&self, number: u64, attempt: Option<u32>) -> Option<&Holder> {
        let open = self.ledger().open.get(&number)?;
        open.holder.as_ref().filter(|_| attempt.is_none_or(|attempt| attempt == open.trial.attempt))
    }

    /// Hands an attempt back at no cost, if it is still held.
    pub(crate) fn hand_back(&mut self, number: u64, attempt: Option<u32>) -> Result<()> {
        self.commit(|study| study.holder_of(number, attempt).map(|_| Event::Released { number, lost: false }))
    }

    /// Hands all of `holder`'s trials back at no cost.
    pub(crate) fn hand_back_all(&mut self, holder: &Holder) -> Result<()> {
        let release = |open: &Open| Event::Released { number: open.trial.number, lost: false };
        self.commit(|study| Vec::from_iter(study.ledger().held_by(holder).map(release)))
    }

    /// Keeps the next attempt out of the trial's folder while this one saves its state.
    /// [`Study::end_lease`] on the result, or the end of `grace`, lets it in.
    pub(crate) fn begin_winding_down(&self, number: u64, grace: Duration) -> Result<Holder> {
        let holder = Holder { lease: winding_down_lease(number), seconds: grace.as_secs_f64(), stays: true };
        self.journal.connection.attempt(|store| store.renew(&self.journal.name, &holder.lease, grace))?;
        Ok(holder)
    }

    /// Checks that this study can rank `metrics` that are measured on a machine of this `kind`.
    pub fn check_hardware(&self, kind: &str, metrics: &[&str]) -> Result<()> {
        self.ledger().hardware.check(&self.definition.goal, kind, metrics)
    }

    /// Publishes a running trial's reports, for other trials to be compared with.
    pub(crate) fn report_progress(&mut self, number: u64, reports: &Reports) -> Result<()> {
        let event = || Event::Reported { number, reports: reports.clone() };
        self.commit(|study| study.ledger().open.contains_key(&number).then(event))
    }

    /// The trials that have reported and not failed, but for `number`.
    pub(super) fn peers_of(&self, number: u64, pruner: &Pruning) -> Vec<Peer<'_>> {
        let rivals = self.definition.goal.rivals_of(&pruner.metric);
        let complete: HashMap<u64, &Trial> =
            self.ledger().memory.complete().map(|trial| (trial.number, trial)).collect();
        let standing = |number: &u64, state: &State| match state {
            State::Running => Some(Standing::Running),
            State::Pruned => Some(Standing::Pruned),
            State::Failed => None,
            State::Complete => Standing::of_complete(&complete.get(number)?.metrics, self.judge(), &rivals),
        };
        let others = self.ledger().curves.iter().filter(|(other, _)| **other != number);
        let peers =
            others.map(|(other, (reports, state))| Some(Peer { reports, standing: standing(other, state)? }));
        peers.flatten().collect()
    }

    /// Whether the study's pruner stops a trial at its latest report.
    pub(crate) fn should_prune(&self, number: u64, progress: &Progress) -> bool {
        let is_reference =
            self.ledger().open.get(&number).is_some_and(|open| self.role_of(&open.trial.params).is_some());
        let has_constraints = !self.definition.goal.constraints.is_empty();
        self.definition.pruner.as_ref().filter(|_| !is_reference).is_some_and(|pruner| {
            let setting = || {
                let Definition { space, goal, .. } = &self.definition;
                Some(Setting {
                    space,
                    point: space.encode(&self.ledger().open.get(&number)?.trial.params)?,
                    others: self.observations(Some(number)),
                    watched: goal.watched_place(&pruner.metric)?,
                })
            };
            progress.should_stop(pruner.rule, &self.peers_of(number, pruner), has_constraints, &setting)
        })
    }

    /// The last step that a trial reported and its best cost by then, unless it ended on no number.
    pub(super) fn progress_of(&self, trial: &Trial) -> Option<(f64, f64)> {
        let pruner = self.definition.pruner.as_ref()?;
        let (reports, _) = self.ledger().curves.get(&trial.number)?;
        if trial.metrics.get(&pruner.metric).is_some_and(|value| value.is_null()) {
            return None;
        }
        let is_mirrored =
            reports.mirrored.is_some() && learn_direction(&self.peers_of(trial.number, pruner)) == Some(true);
        reports.facing(is_mirrored)?.last()
    }

    /// How long all but the slowest tenth of recent complete trials took.
    pub(crate) fn usual_duration(&self) -> Option<Duration> {
        let mut seconds: Vec<f64> =
            self.ledger().memory.complete().filter_map(|trial| trial.seconds()).collect();
        let recent = seconds.len().saturating_sub(50);
        let recent = &mut seconds[recent..];
        recent.sort_by(f64::total_cmp);
        Duration::try_from_secs_f64(*recent.get(recent.len() * 9 / 10)?).ok()
    }
}
