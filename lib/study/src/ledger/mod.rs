//! A study's present state: what its events add up to.
//!
//! It keeps a bounded selection of finished trials and eight bytes for each of the others, so that reading it and
//! sampling from it cost about the same after 100,000 trials as after 1,000.

mod fingerprints;
mod memory;

use std::collections::{BTreeMap, BTreeSet};

use muster_formats::jsonl::Object;
use muster_search::pot::Anchors;
use muster_search::{Judge, Metrics, Reports, fingerprint};
use serde::{Deserialize, Serialize};

use self::fingerprints::Fingerprints;
use self::memory::Memory;
pub(crate) use self::memory::{LATEST, LEADERS};
use crate::event::{Event, Holder};
use crate::hardware::Hardware;
use crate::trial::HARDWARE;
use crate::{Definition, State, Trial};

/// The pruner compares a trial with at most this many of the latest.
const CURVES: usize = 200;
/// How many numbers skipped in a row are remembered as trials whose start was damaged.
const WIDEST_SKIP: u64 = 10_000;

/// A request to the benchmark server.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Upload {
    pub file: String,
    pub metrics: Metrics,
    pub answer: Option<Object>,
}

/// A trial without a result.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Open {
    pub trial: Trial,
    /// `None` while it waits for a node.
    pub holder: Option<Holder>,
    pub leases_lost: u32,
    /// Whether an attempt has been cut short since it was queued.
    pub was_released: bool,
    pub upload: Option<Upload>,
}

impl Open {
    fn waiting(trial: Trial) -> Self {
        Self { trial, holder: None, leases_lost: 0, was_released: false, upload: None }
    }

    pub fn is_held_by(&self, holder: &Holder) -> bool {
        self.holder.as_ref().is_some_and(|own| own.lease == holder.lease)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Ledger {
    pub definition: Option<Definition>,
    pub created: Option<f64>,
    pub first_start: Option<f64>,
    pub last_number: u64,
    /// Numbers below the last that no readable event has named.
    unseen: BTreeSet<u64>,
    pub open: BTreeMap<u64, Open>,
    pub complete: u64,
    pub failed: u64,
    pub pruned: u64,
    /// Every point that was started, and the identity of every import.
    pub tried: Fingerprints,
    pub memory: Memory,
    pub anchors: Anchors,
    pub failed_baseline: Option<Trial>,
    /// By trial, its reports and its state.
    pub curves: BTreeMap<u64, (Reports, State)>,
    pub hardware: Hardware,
    pub server: Option<String>,
    pub is_stopped: bool,
    pub is_exhausted: bool,
    pub is_satisfied: bool,
    pub archived_as: Option<String>,
}

impl Ledger {
    /// How much of the budget is used.
    pub fn total(&self) -> u64 {
        self.open.len() as u64 + self.finished()
    }

    pub fn finished(&self) -> u64 {
        self.complete + self.failed + self.pruned
    }

    pub fn held_by(&self, holder: &Holder) -> impl Iterator<Item = &Open> {
        self.open.values().filter(|open| open.is_held_by(holder))
    }

    pub fn has_lost_start_of(&self, number: u64) -> bool {
        self.unseen.contains(&number)
    }

    /// Applies an event of time `at`. Returns the trial that it finished, if any.
    ///
    /// Writers check an event before they append it, so one that does not fit follows damage, and is ignored.
    pub fn apply(&mut self, event: Event, at: f64) -> Option<Trial> {
        match event {
            Event::Defined(definition) => self.define(*definition, at),
            Event::Recalled(trials) => {
                trials.iter().for_each(|trial| self.measure_against_goal(trial));
                self.memory.recall(trials);
            }
            Event::Started { trial, holder } => {
                if self.admit(&trial) {
                    self.first_start.get_or_insert(at);
                    let open =
                        self.open.entry(trial.number).or_insert_with(|| Open::waiting(Trial::default()));
                    (open.trial, open.holder) = (trial, Some(holder));
                }
            }
            Event::Released { number, lost } => {
                let open = self.open.get_mut(&number)?;
                (open.holder, open.was_released) = (None, true);
                open.leases_lost += u32::from(lost);
            }
            Event::Reported { number, reports } => {
                self.curves.insert(number, (reports, State::Running));
                if self.curves.len() > CURVES {
                    self.curves.pop_first();
                }
            }
            Event::Finished(trial) => return self.finish(trial),
            Event::Imported { trial, identity } => {
                self.tried.insert(identity);
                return self.finish(trial);
            }
            Event::Requeued { trial, was } => {
                if !self.admit(&trial) {
                    *self.count_of(was) = self.count_of(was).saturating_sub(1);
                }
                self.memory.forget(trial.number);
                self.curves.remove(&trial.number);
                self.failed_baseline.take_if(|baseline| baseline.number == trial.number);
                self.open.insert(trial.number, Open::waiting(trial));
            }
            Event::Uploaded { number, file, metrics } => {
                self.open.get_mut(&number)?.upload = Some(Upload { file, metrics, answer: None });
            }
            Event::Measured { number, file, answer } => {
                self.open.get_mut(&number)?.upload.as_mut().filter(|upload| upload.file == file)?.answer =
                    Some(answer);
            }
            Event::Serving { lease } => self.server = Some(lease),
            Event::Stopped => self.is_stopped = true,
            Event::Exhausted => self.is_exhausted = true,
            Event::Archived { tag } => self.archived_as = Some(tag),
        }
        None
    }

    fn define(&mut self, definition: Definition, at: f64) {
        self.created.get_or_insert(at);
        if let Some(inherited) = &definition.fine_tunes {
            self.anchors = inherited.clone();
            self.hardware.first = self.hardware.first.take().or(definition.hardware.clone());
        }
        let watched = |definition: &Definition| {
            definition.pruner.clone().map(|pruner| (pruner.metric, pruner.direction, pruner.step))
        };
        if self.definition.as_ref().is_some_and(|former| watched(former) != watched(&definition)) {
            self.curves.clear();
        }
        self.complete_points(&definition);
        self.definition = Some(definition);
        (self.is_stopped, self.is_exhausted, self.is_satisfied) = (false, false, false);
        self.memory.trials().to_vec().iter().for_each(|trial| self.measure_against_goal(trial));
    }

    /// Gives trials the former values of new parameters. Their points, and given ones that ran, still count as tried.
    fn complete_points(&mut self, definition: &Definition) {
        let given = self.definition.iter().flat_map(|former| former.references().chain(&former.first));
        let mut given =
            Vec::from_iter(given.filter(|point| self.tried.contains(fingerprint(point))).cloned());
        let trials =
            self.memory.trials_mut().iter_mut().chain(self.open.values_mut().map(|open| &mut open.trial));
        for params in trials.map(|trial| &mut trial.params).chain(&mut given) {
            if definition.complete(params) {
                self.tried.insert(fingerprint(params));
            }
        }
    }

    /// Notes the trial's number and point, and says whether it is without a result.
    fn admit(&mut self, trial: &Trial) -> bool {
        self.tried.insert(fingerprint(&trial.params));
        if trial.number > self.last_number {
            self.unseen
                .extend((self.last_number + 1).max(trial.number.saturating_sub(WIDEST_SKIP))..trial.number);
            self.last_number = trial.number;
            return true;
        }
        self.open.contains_key(&trial.number) || self.unseen.remove(&trial.number)
    }

    fn count_of(&mut self, state: State) -> &mut u64 {
        match state {
            State::Complete => &mut self.complete,
            State::Pruned => &mut self.pruned,
            State::Failed | State::Running => &mut self.failed,
        }
    }

    fn finish(&mut self, mut trial: Trial) -> Option<Trial> {
        if !self.admit(&trial) {
            return None;
        }
        self.open.remove(&trial.number);
        // Writers refuse such a result, but a log of format 1 may hold one.
        if let Some(definition) = self.definition.as_ref().filter(|_| trial.state == State::Complete)
            && let Err(fault) = self.hardware.admit(&definition.goal, &trial)
        {
            (trial.state, trial.error, trial.failure) =
                (State::Failed, Some(fault.to_string()), Some(HARDWARE.to_owned()));
        }
        *self.count_of(trial.state) += 1;
        if let Some((_, state)) = self.curves.get_mut(&trial.number) {
            *state = trial.state;
        }
        self.measure_against_goal(&trial);
        let goal = self.definition.as_ref().map(|definition| &definition.goal);
        self.memory.remember(&trial, goal.map(|goal| Judge { goal, anchors: &self.anchors }));
        Some(trial)
    }

    /// Takes the anchors from the baseline and the preset, and notices a reached target.
    fn measure_against_goal(&mut self, trial: &Trial) {
        let Some(definition) = &self.definition else { return };
        let is_at =
            |point: &Option<_>| point.as_ref().map(|point| fingerprint(point) == fingerprint(&trial.params));
        if trial.state != State::Complete {
            if is_at(&definition.baseline) == Some(true) {
                self.failed_baseline = Some(trial.clone());
            }
            return;
        }
        let had_baseline = self.anchors.baseline.is_some();
        // A study that names no baseline measures against its first complete trial.
        if is_at(&definition.baseline) != Some(false) {
            self.anchors.baseline.get_or_insert_with(|| trial.metrics.clone());
        }
        if is_at(&definition.preset) == Some(true) {
            self.anchors.preset.get_or_insert_with(|| trial.metrics.clone());
        }
        if definition.goal.has_target() && !self.is_satisfied {
            let judge = Judge { goal: &definition.goal, anchors: &self.anchors };
            // Trials that ended before the baseline can be judged only now.
            let earlier = self.memory.complete().take(if had_baseline { 0 } else { usize::MAX });
            // The original meets any target that is relative to itself, and is not what anyone searches for.
            let original =
                definition.baseline.as_ref().filter(|_| definition.goal.is_relative()).map(fingerprint);
            let mut candidates =
                earlier.chain([trial]).filter(|trial| Some(fingerprint(&trial.params)) != original);
            self.is_satisfied = candidates.any(|trial| judge.is_satisfied(&trial.metrics));
        }
    }
}
