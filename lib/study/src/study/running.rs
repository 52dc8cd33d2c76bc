//! What a stage does about the trial that it is working on: check its hold, report progress, hand it back.

use std::time::Duration;

use muster_search::pruner::{Curve, Peer};

use super::Study;
use crate::event::Event;
use crate::{Holder, Result};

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

    /// Publishes a running trial's curve, for other trials to be compared with.
    pub fn report_progress(&mut self, number: u64, curve: &Curve) -> Result<()> {
        self.transact(|study| {
            let event = study
                .ledger()
                .open
                .contains_key(&number)
                .then(|| Event::Reported { number, curve: curve.thinned() });
            Ok((event.into_iter().collect(), ()))
        })
    }

    /// Whether the study's pruner stops a trial whose `curve` has just reached a checkpoint.
    pub fn should_prune(&self, number: u64, curve: &Curve) -> bool {
        let is_reference =
            self.ledger().open.get(&number).is_some_and(|open| self.role_of(&open.trial.params).is_some());
        let others = self.ledger().curves.iter().filter(|(other, _)| **other != number);
        let peers: Vec<Peer<'_>> =
            others.map(|(_, (curve, is_complete))| Peer { curve, is_complete: *is_complete }).collect();
        !is_reference
            && self.definition.pruner.as_ref().is_some_and(|pruner| pruner.rule.should_prune(curve, &peers))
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
