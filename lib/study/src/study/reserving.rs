//! Giving a node its next trial: a waiting one, a given point, or a sampled one, within the budget.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use muster_search::{Evidence, Observation, Outcome, Params, Sampler, fingerprint, seed_for};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::running::winding_down_lease;
use super::{Ending, Study};
use crate::event::Event;
use crate::ledger::Open;
use crate::trial::LOST;
use crate::{Definition, Error, Holder, Result, State, Trial, TrialLine};

/// A trial fails when it loses its lease this often, since it may be what kills its nodes.
const MAX_LEASES_LOST: u32 = 5;
/// After so many points of a preview, the real ones would depend on results, and uniform draws stand for them.
const PREVIEWED_IN_FULL: u64 = 3;
const LONGEST_BETWEEN_LEASE_CHECKS: Duration = Duration::from_secs(5);

/// Which trials a node may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Any.
    All,
    /// Only the baseline and the preset, as a server in master mode does.
    References,
    /// Any but those, and none until they have ended, as a client does.
    AfterReferences,
}

/// A node that asks for trials.
#[derive(Clone, Debug)]
pub struct Worker {
    /// Its name in trial lines.
    pub node: String,
    /// Its lease.
    pub holder: Holder,
    /// How it chooses points.
    pub sampler: Sampler,
    /// Its own seed, if not the study's.
    pub seed: Option<u64>,
    /// Which trials it may take.
    pub scope: Scope,
    /// How many trials it keeps open.
    pub in_flight: usize,
    /// How long it waits for an absent server to run the baseline and the preset.
    pub wait: Duration,
    /// No trial starts that is unlikely to end before this.
    pub deadline: Option<Instant>,
}

impl Worker {
    /// One that stays, under a lease of a minute, and takes any trial, one at a time.
    pub fn new(node: impl Into<String>) -> Self {
        Self {
            node: node.into(),
            holder: Holder::new(Duration::from_secs(60), true),
            sampler: Sampler::default(),
            seed: None,
            scope: Scope::All,
            in_flight: 1,
            wait: Duration::MAX,
            deadline: None,
        }
    }
}

/// Why there is no trial just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The server is running the baseline or the preset.
    References,
    /// The baseline or the preset is still to run, and no server has taken it.
    Server,
    /// All that is left is running, and may yet come back.
    Running,
    /// The worker has trials open, and can get no other before one of them ends.
    Busy,
}

/// The answer to a request for a trial.
#[derive(Debug)]
pub enum Offer {
    /// Reserved for the worker.
    Trial(TrialLine),
    /// Ask again later.
    Wait(Wait),
    /// There will be none.
    Over(Ending),
    /// The worker wanted only the references, and they have ended.
    ReferencesDone,
    /// No trial would end before the worker's deadline.
    #[allow(missing_docs)]
    OutOfTime { left: Duration, needed: Duration },
}

/// A sampled point. It outlives a lost race unless the winner took the same one, so a crowd cannot starve a node.
type Draft = Option<Params>;

fn given_points(definition: &Definition) -> impl Iterator<Item = &Params> {
    definition.references().chain(&definition.first)
}

/// The first `count` trials of a new study, as lines that name no store.
pub fn preview(definition: &Definition, count: u64) -> Vec<TrialLine> {
    let (mut tried, mut observations) = (HashSet::new(), Vec::new());
    let next = |number: u64| {
        let (space, is_tried) = (&definition.space, |point: u64| tried.contains(&point));
        let evidence = Evidence { space, observations: &observations, earlier: &[], is_tried: &is_tried };
        let given = given_points(definition).find(|params| !is_tried(fingerprint(params))).cloned();
        let sampler = if number <= PREVIEWED_IN_FULL { Sampler::Auto } else { Sampler::Random };
        let params = given.or_else(|| sampler.suggest(&evidence, seed_for(definition.seed, number)))?;
        tried.insert(fingerprint(&params));
        let point = space.encode(&params).filter(|_| number <= PREVIEWED_IN_FULL);
        observations.extend(point.map(|point| Observation { point, outcome: Outcome::Running, curve: None }));
        let mut line = TrialLine::default();
        line.set("trial", number);
        super::listing::add_point(&mut line, definition, &params);
        Some(line)
    };
    (1..=count).map_while(next).collect()
}

impl Study {
    /// Reserves a trial for `worker`, if there is one. Any other answer is as of the last refresh.
    pub(crate) fn reserve(&mut self, worker: &Worker) -> Result<Offer> {
        let mut draft = Draft::default();
        loop {
            self.reclaim_lost_trials(&worker.holder)?;
            let offer = self.settle(|study| study.decide(worker, &mut draft))?;
            let Some(offer) = offer else { continue };
            if matches!(offer, Offer::Over(_)) && self.audit()? {
                continue;
            }
            if let Offer::Trial(line) = &offer {
                // Whoever runs the trial makes the folder again, and reports a failure.
                let _ = line.dir().map(std::fs::create_dir_all);
            }
            return Ok(offer);
        }
    }

    /// The events to commit, and the offer that then stands; `None` to decide again.
    fn decide(&mut self, worker: &Worker, draft: &mut Draft) -> Result<(Vec<Event>, Option<Offer>)> {
        if let Some(Trial { number, error, .. }) = self.blocking_baseline() {
            return Err(Error::BaselineFailed { trial: *number, reason: error.clone().unwrap_or_default() });
        }
        let answer = |offer| Ok((Vec::new(), Some(offer)));
        let awaits_references = self.awaits_references();
        if worker.scope == Scope::References && !awaits_references {
            return answer(Offer::ReferencesDone);
        }
        let ending = self.ending();
        let is_halted = ending.is_some_and(Ending::leaves_trials_waiting);
        if worker.scope == Scope::AfterReferences && awaits_references && !is_halted {
            let mut held = self.ledger().open.values().filter(|open| open.holder.is_some());
            let is_at_work = held.any(|open| self.role_of(&open.trial.params).is_some());
            return answer(Offer::Wait(if is_at_work { Wait::References } else { Wait::Server }));
        }
        let is_allowed =
            |params: &Params| worker.scope != Scope::References || self.role_of(params).is_some();
        let waiting = if is_halted { None } else { self.first_waiting(is_allowed)? };
        let (number, attempt, params) = match (waiting, ending) {
            (Some(trial), _) => (trial.number, trial.attempt + 1, trial.params.clone()),
            (None, Some(ending))
                if self.is_settled(ending) || matches!(ending, Ending::Stopped | Ending::Archived) =>
            {
                return answer(Offer::Over(ending));
            }
            (None, Some(_)) => return answer(Offer::Wait(Wait::Running)),
            (None, None) => match self.new_point(worker, draft) {
                Some(params) if is_allowed(&params) => (self.ledger().last_number + 1, 1, params),
                Some(_) => return answer(Offer::Wait(Wait::Running)),
                None => return Ok((vec![Event::Exhausted], None)),
            },
        };
        let started = Some(self.journal.now());
        let dir = self.private_folder(number);
        let trial =
            Trial { number, attempt, node: worker.node.clone(), params, started, dir, ..Trial::default() };
        let mut line = self.starting_line(&trial);
        let open = self.ledger().open.get(&number);
        if open.is_some_and(|open| open.was_released) {
            line.set("resumed", true);
        }
        if let Some(upload) = open.and_then(|open| open.upload.as_ref()) {
            line.set("metrics", upload.metrics.clone());
            line.set("uploaded", true);
        }
        Ok((vec![Event::Started { trial, holder: worker.holder.clone() }], Some(Offer::Trial(line))))
    }

    fn awaits_references(&self) -> bool {
        let ledger = self.ledger();
        let has_room = self.definition.max_trials.is_none_or(|budget| ledger.total() < budget);
        (has_room
            && self.definition.references().any(|reference| !ledger.tried.contains(fingerprint(reference))))
            || ledger.open.values().any(|open| self.role_of(&open.trial.params).is_some())
    }

    /// A failed baseline, if the objective cannot be computed without it.
    pub(super) fn blocking_baseline(&self) -> Option<&Trial> {
        let is_relative = self.definition.goal.is_relative();
        self.ledger()
            .failed_baseline
            .as_ref()
            .filter(|_| is_relative && self.ledger().anchors.baseline.is_none())
    }

    /// The first trial without a node, passing over any whose last attempt is still saving its state.
    fn first_waiting(&self, is_allowed: impl Fn(&Params) -> bool) -> Result<Option<&Trial>> {
        let waiting =
            self.ledger().open.values().filter(|open| open.holder.is_none()).map(|open| &open.trial);
        let mut waiting = waiting.filter(|trial| is_allowed(&trial.params)).peekable();
        let live = if waiting.peek().is_some() { self.live_leases()? } else { Vec::new() };
        Ok(waiting.find(|trial| !live.contains(&winding_down_lease(trial.number))))
    }

    fn new_point(&self, worker: &Worker, draft: &mut Draft) -> Option<Params> {
        let is_tried = |point: u64| self.ledger().tried.contains(point);
        if let Some(given) = given_points(&self.definition).find(|params| !is_tried(fingerprint(params))) {
            return Some(given.clone());
        }
        if draft.as_ref().is_none_or(|params| is_tried(fingerprint(params))) {
            let seed = seed_for(worker.seed.unwrap_or(self.definition.seed), self.ledger().last_number + 1);
            // Nodes that sample for the same number at the same moment must not draw alike.
            let mut holders = self.ledger().open.values().filter_map(|open| open.holder.as_ref());
            let has_rivals =
                draft.is_some() || holders.any(|holder| holder.stays && *holder != worker.holder);
            let seed =
                if has_rivals { xxh3_64_with_seed(worker.holder.lease.as_bytes(), seed) } else { seed };
            let (observations, earlier) = (&self.observations(None), &self.earlier_observations());
            let evidence =
                Evidence { space: &self.definition.space, observations, earlier, is_tried: &is_tried };
            *draft = worker.sampler.suggest(&evidence, seed);
        }
        draft.clone()
    }

    /// Frees the trials of other nodes whose leases have run out.
    fn reclaim_lost_trials(&mut self, own: &Holder) -> Result<()> {
        let checked = self.leases_checked;
        self.settle(|study| {
            let others = study.ledger().open.values().filter(|open| !open.is_held_by(own));
            let held: Vec<(&Open, &Holder)> =
                others.filter_map(|open| Some((open, open.holder.as_ref()?))).collect();
            let Some(shortest) = held.iter().map(|(_, holder)| holder.duration()).min() else {
                return Ok((Vec::new(), ()));
            };
            if checked.is_some_and(|at| at.elapsed() < (shortest / 4).min(LONGEST_BETWEEN_LEASE_CHECKS)) {
                return Ok((Vec::new(), ()));
            }
            let live = study.live_leases()?;
            // Nobody could renew during an outage, so after one everybody gets a whole lease to do so.
            let is_lost = |holder: &Holder| {
                !live.contains(&holder.lease) && !study.journal.connection.failed_within(holder.duration())
            };
            let lost = held.into_iter().filter(|(_, holder)| is_lost(holder));
            let lost: Vec<Open> = lost.map(|(open, _)| open.clone()).collect();
            study.leases_checked = Some(Instant::now());
            Ok((lost.into_iter().map(|open| study.loss_of(open)).collect(), ()))
        })
    }

    fn loss_of(&mut self, open: Open) -> Event {
        if open.leases_lost + 1 < MAX_LEASES_LOST {
            return Event::Released { number: open.trial.number, lost: true };
        }
        Event::Finished(Trial {
            state: State::Failed,
            error: Some(format!(
                "its lease was lost {MAX_LEASES_LOST} times; `tpe-study requeue` tries it again"
            )),
            failure: Some(LOST.to_owned()),
            finished: Some(self.journal.now()),
            ..open.trial
        })
    }
}
