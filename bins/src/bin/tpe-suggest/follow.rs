//! A node's requests for trials: one, or a stream until the study is over.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use muster::search::exit_for;
use muster::search::pacing::{self, Backoff};
use muster::search::stage::{Event, Stage};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_process::downstream::{Blockage, Downstream};
use muster_process::halt::{self, Reason};
use muster_study::{Claimant, Doorbell, Offer, Study, Wait};

/// For each trial in flight, this many more may wait for the benchmark server.
const UPLOADS_PER_SLOT: usize = 8;
/// After a signal, the later stages get this long to push what has finished and to end what has not.
const LAST_RESULTS: Duration = Duration::from_secs(1);
/// While nothing happens to its trials, a node looks this often at the stages after it.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub struct Node {
    pub study: Study,
    pub claimant: Claimant,
    /// Its own events are the numbers of trials that a later stage has begun to upload.
    pub stage: Stage<u64>,
    /// How long to wait for the server's references.
    pub wait: Duration,
    /// When a server was last seen running them, or else when this node joined.
    pub server_seen: Instant,
    /// When this node's allocation ends.
    pub deadline: Option<Instant>,
}

fn swallowed_by(stages: &[String]) -> Failure {
    Failure::failed(format!(
        "a trial's line went into {}, and has not come out; a stage must pass on every line at once, \
         as `jq --unbuffered`, `sed -u` and `stdbuf -oL` do",
        stages.join(" or ")
    ))
}

impl Node {
    /// Why no further trial fits into the time limit, if none does.
    fn lack_of_time(&self) -> Option<Failure> {
        let left = self.deadline?.saturating_duration_since(Instant::now());
        let needed = self.study.usual_duration().unwrap_or_default();
        let message = format!(
            "stopping with {left:.1?} left, as a trial takes up to {needed:.1?}; the same line resumes"
        );
        (left <= needed).then(|| Failure::new(Exit::Interrupted, message))
    }

    /// A server that is at work may take as long as it needs; one that is absent, only so long.
    fn await_server(&mut self, is_at_work: bool) -> Result<(), Failure> {
        if is_at_work {
            self.server_seen = Instant::now();
        }
        if is_at_work || self.server_seen.elapsed() < self.wait {
            return Ok(());
        }
        Err(Failure::failed(format!(
            "no server has run the baseline and the preset for {:?}; start one, or raise --wait",
            self.wait
        )))
    }

    /// Prints one trial, whose lease outlives this process.
    pub fn print_one(mut self) -> Result<Exit, Failure> {
        let holder = self.claimant.holder.clone();
        let outcome = self.try_print_one();
        if !matches!(outcome, Ok(true)) {
            let _ = self.study.hand_back_all(&holder);
            self.study.end_lease(&holder);
        }
        outcome.map(|_| self.stage.halt.reason().map_or(Exit::Done, exit_for))
    }

    /// Says whether a trial was printed.
    fn try_print_one(&mut self) -> Result<bool, Failure> {
        let backoff = Backoff::start();
        let nothing = |message: String| Err(Failure::new(Exit::NothingToGive, message));
        while self.stage.halt.reason().is_none() {
            if let Some(failure) = self.lack_of_time().filter(|_| self.study.ending().is_none()) {
                return Err(failure);
            }
            let _lease = self.study.take_lease(self.claimant.holder.clone())?;
            match self.study.reserve(&self.claimant)? {
                Offer::Trial(line) => return emit(&line).map(|()| true),
                Offer::Over(ending) => {
                    return nothing(format!("the study {:?} is over: {ending}", self.study.tag()));
                }
                Offer::ReferencesDone => return nothing("the baseline and the preset have ended".to_owned()),
                Offer::Wait(Wait::Running) => {
                    return nothing("no trial is left to start; the last are still running".to_owned());
                }
                Offer::Wait(wait @ (Wait::References | Wait::Server)) => {
                    self.await_server(wait == Wait::References)?
                }
            }
            self.stage.wait(backoff.pause());
            self.study.refresh()?;
        }
        Ok(false)
    }

    /// Keeps `in_flight` trials open, and hands back whatever is open when it stops.
    pub fn follow(mut self, in_flight: usize, linger: Option<Duration>) -> Result<Exit, Failure> {
        let holder = self.claimant.holder.clone();
        let lease = self.study.take_lease(holder.clone())?;
        // Without a bell, looking at the store alone still works.
        if let Ok(bell) = Doorbell::install(&holder.lease) {
            let waker = self.stage.sender();
            thread::spawn(move || {
                while let Ok(uploading) = bell.wait() {
                    let _ = waker.send(uploading.map_or(Event::Wake, Event::Own));
                }
            });
        }
        let outcome = self.stream(in_flight, linger);
        if self.study.held_by(&holder, &HashSet::new()) != (0, 0) {
            if let Some(Reason::Signal(_)) = self.stage.halt.reason() {
                halt::reader_leaves_within(LAST_RESULTS);
            }
            // If the store fails now, the lease runs out instead.
            self.study.set_patience(std::sync::Arc::new(|_, _| false));
            let _ = self.study.hand_back_all(&holder);
        }
        drop(lease);
        self.study.end_lease(&holder);
        self.stage.halt.reason().map(exit_for).map_or(outcome, Ok)
    }

    /// A trial whose result was damaged is open again, although no stage is working on it.
    fn hand_back_strays(&mut self, printed: &mut HashSet<u64>) -> Result<(), Failure> {
        let held = self.study.trials_of(&self.claimant.holder);
        printed.retain(|number| held.contains(number));
        Ok(held.difference(printed).try_for_each(|&number| self.study.hand_back(number, None))?)
    }

    fn stream(&mut self, in_flight: usize, linger: Option<Duration>) -> Result<Exit, Failure> {
        let (mut has_printed, mut backoff, mut last_held) = (false, Backoff::start(), (0, 0));
        let (mut is_rung, mut uploading) = (false, HashSet::new());
        let (mut printed, mut downstream, mut looked) =
            (HashSet::new(), Downstream::default(), Instant::now());
        while self.stage.halt.reason().is_none() {
            self.study.refresh()?;
            self.hand_back_strays(&mut printed)?;
            let held @ (working, uploaded) = self.study.held_by(&self.claimant.holder, &uploading);
            if std::mem::replace(&mut last_held, held) != held {
                backoff = Backoff::start();
            }
            let is_idle = held == (0, 0);
            if !is_idle && backoff.waited().min(looked.elapsed()) >= BETWEEN_LOOKS {
                looked = Instant::now();
                match downstream.look() {
                    Some(Blockage::Broken) => return Ok(Exit::Done),
                    Some(Blockage::Swallowed(stages)) => return Err(swallowed_by(&stages)),
                    None => {}
                }
            }
            let has_room = working < in_flight && uploaded < in_flight * UPLOADS_PER_SLOT;
            let lack_of_time = self.lack_of_time().filter(|_| has_room);
            match lack_of_time {
                Some(_) if is_idle && self.study.status()?.is_over() => return Ok(Exit::Done),
                Some(failure) if is_idle => return Err(failure),
                None if has_room => match self.study.reserve(&self.claimant)? {
                    Offer::Trial(line) => {
                        emit(&line)?;
                        printed.extend(line.number());
                        uploading.retain(|&number| {
                            Some(number) != line.number() && self.study.holder_of(number, None).is_some()
                        });
                        (has_printed, backoff) = (true, Backoff::start());
                        continue;
                    }
                    _ if !is_idle => {}
                    Offer::Over(ending) => {
                        if !has_printed || ending != muster_study::Ending::Budget {
                            note(format!("the study {:?} is over: {ending}", self.study.tag()));
                        }
                        return Ok(Exit::Done);
                    }
                    Offer::ReferencesDone => return Ok(Exit::Done),
                    Offer::Wait(wait @ (Wait::References | Wait::Server)) => {
                        self.await_server(wait == Wait::References)?
                    }
                    Offer::Wait(Wait::Running) if linger.is_some_and(|linger| backoff.waited() >= linger) => {
                        note("leaving the last trials to the nodes that are running them");
                        return Ok(Exit::Done);
                    }
                    Offer::Wait(Wait::Running) => {}
                },
                _ => {}
            }
            // Once the later stages are known to ring, a node that is busy has no reason to look often.
            let pause = if is_rung && !has_room { pacing::LONGEST } else { backoff.pause() };
            let event = self.stage.wait(pause);
            is_rung |= event.is_some();
            if let Some(Event::Own(number)) = event {
                uploading.insert(number);
            }
        }
        Ok(Exit::Done)
    }
}
