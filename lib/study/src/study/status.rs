//! How far a study has come, and whether it is over.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Study;
use crate::event::NODE_LEASE_PREFIX;
use crate::{Holder, Mode, Result, TrialLine};

/// Why no new trial starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// `max_trials` is used.
    Budget,
    /// Every point of a finite space was tried.
    Exhausted,
    /// `max_minutes` has passed.
    Time,
    /// A trial reached the target.
    Target,
    /// `tpe-study stop`.
    Stopped,
    /// A new study took its tag.
    Archived,
}

impl Ending {
    /// Whether trials that were handed back stay unfinished too.
    pub(super) fn leaves_trials_waiting(self) -> bool {
        !matches!(self, Self::Budget | Self::Exhausted)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Budget => "its budget is used",
            Self::Exhausted => "every point of its space was tried",
            Self::Time => "its time is up",
            Self::Target => "it reached its target",
            Self::Stopped => "it was stopped",
            Self::Archived => "it is archived",
        })
    }
}

/// A study at a glance.
#[derive(Debug, Serialize)]
pub struct Status {
    /// The store, without secrets.
    pub store: String,
    /// The tag.
    pub study: String,
    /// `running`, or `over` once no trial will start and none is at work.
    pub state: &'static str,
    /// Why no new trial starts, if none does.
    pub ending: Option<Ending>,
    /// The goal in words.
    pub objective: String,
    /// Who measures latency.
    pub mode: Mode,
    /// The seed that repeats it.
    pub seed: u64,
    /// The budget in trials.
    pub max_trials: Option<u64>,
    /// The budget in time.
    pub max_minutes: Option<f64>,
    /// How much of it is used.
    pub minutes: f64,
    /// Trials in any state.
    pub trials: u64,
    /// Trials with a full result.
    pub complete: u64,
    /// Trials with an error.
    pub failed: u64,
    /// Trials that were stopped early.
    pub pruned: u64,
    /// Trials under a live lease.
    pub running: u64,
    /// Trials that were handed back or whose lease has run out.
    pub waiting: u64,
    /// The running trials by node.
    pub nodes: BTreeMap<String, Vec<u64>>,
    /// The best trial so far.
    pub best: Option<TrialLine>,
    /// Whether any node or benchmark server holds a lease.
    #[serde(skip)]
    pub is_live: bool,
    /// Whether any record of its log was skipped.
    #[serde(skip)]
    pub is_damaged: bool,
}

impl Status {
    /// Whether no trial will start and none is at work.
    pub fn is_over(&self) -> bool {
        self.state == "over"
    }
}

impl Study {
    /// The time since the first trial started.
    pub(super) fn seconds_used(&mut self) -> f64 {
        self.ledger().first_start.map_or(0.0, |start| (self.journal.now() - start).max(0.0))
    }

    /// Why no new trial starts, if none does.
    pub fn ending(&mut self) -> Option<Ending> {
        let is_late =
            self.definition.max_minutes.is_some_and(|minutes| self.seconds_used() >= minutes * 60.0);
        let (ledger, definition) = (self.ledger(), &self.definition);
        let is_full = definition.max_trials.is_some_and(|budget| ledger.total() >= budget);
        let endings = [
            (ledger.archived_as.is_some(), Ending::Archived),
            (ledger.is_stopped, Ending::Stopped),
            (ledger.is_satisfied && definition.stop_on_target, Ending::Target),
            (is_late && !(is_full && ledger.open.is_empty()), Ending::Time),
            (is_full, Ending::Budget),
            (ledger.is_exhausted, Ending::Exhausted),
        ];
        endings.into_iter().find_map(|(applies, ending)| applies.then_some(ending))
    }

    /// Whether no further result is expected after `ending`.
    pub(super) fn is_settled(&self, ending: Ending) -> bool {
        self.ledger().open.values().all(|open| open.holder.is_none() && ending.leaves_trials_waiting())
    }

    /// Reads the study and its leases.
    pub fn status(&mut self) -> Result<Status> {
        self.refresh()?;
        self.audit()?;
        let ending = self.ending();
        // A reader who may not write cannot ask the store's clock, and takes every lease for live.
        let live = self.journal.connection.attempt(|store| store.live_leases(&self.journal.name)).ok();
        let mut nodes = BTreeMap::<String, Vec<u64>>::new();
        let is_live = |holder: &Holder| live.as_ref().is_none_or(|live| live.contains(&holder.lease));
        for open in self.ledger().open.values().filter(|open| open.holder.as_ref().is_some_and(is_live)) {
            nodes.entry(open.trial.node.clone()).or_default().push(open.trial.number);
        }
        let running = nodes.values().map(Vec::len).sum::<usize>() as u64;
        let waiting = self.ledger().open.len() as u64 - running;
        let is_over =
            running == 0 && ending.is_some_and(|ending| waiting == 0 || ending.leaves_trials_waiting());
        let last_result = self.ledger().memory.trials().iter().rev().find_map(|trial| trial.finished);
        let until_last_result = last_result.zip(self.ledger().first_start).map(|(end, start)| end - start);
        let seconds = until_last_result.filter(|_| is_over).unwrap_or_else(|| self.seconds_used());
        let (ledger, definition) = (self.ledger(), &self.definition);
        Ok(Status {
            store: self.address().to_string(),
            study: self.tag().to_owned(),
            state: if is_over { "over" } else { "running" },
            ending,
            objective: definition.goal.to_string(),
            mode: definition.mode,
            seed: definition.seed,
            max_trials: definition.max_trials,
            max_minutes: definition.max_minutes,
            minutes: (seconds / 60.0 * 1e3).round() / 1e3,
            trials: ledger.total(),
            complete: ledger.complete,
            failed: ledger.failed,
            pruned: ledger.pruned,
            running,
            waiting,
            nodes,
            is_damaged: self.journal.is_damaged(),
            best: self.leaders(1).first().map(|best| self.line_of(best)),
            is_live: running > 0 || live.iter().flatten().any(|lease| lease.starts_with(NODE_LEASE_PREFIX)),
        })
    }
}
