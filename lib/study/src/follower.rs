//! A node's stream of trials: it keeps some open under one lease, and hands back what is open when it leaves.

use std::collections::HashSet;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use muster_search::{Metrics, Params};

use crate::ledger::Open;
use crate::{Backoff, Error, Lease, Offer, Result, Study, Wait, Worker, backoff, wakeup};

/// For each trial in flight, this many more may wait for the benchmark server.
const UPLOADS_PER_SLOT: usize = 8;

/// A worker's open trials.
#[derive(Clone, Copy, Default, PartialEq)]
struct Load {
    working: usize,
    /// Those that wait for the benchmark server, or soon will.
    uploaded: usize,
}

/// Asks for a [`Worker`]'s trials. Dropping it leaves them open until the lease runs out, unless others renew that.
pub struct Follower<'a> {
    /// What it follows.
    pub study: &'a mut Study,
    worker: Worker,
    lease: Lease,
    given: HashSet<u64>,
    uploading: HashSet<u64>,
    load: Load,
    backoff: Backoff,
    wakeups: Receiver<Option<u64>>,
    is_ever_woken: bool,
    /// When a server was last seen running the references, or else when this node joined.
    server_seen: Instant,
}

impl<'a> Follower<'a> {
    /// Takes the worker's lease. A process on this host that changes one of its trials calls `wake`.
    pub fn start(
        study: &'a mut Study,
        worker: Worker,
        wake: impl Fn() -> bool + Send + 'static,
    ) -> Result<Self> {
        let (sender, wakeups) = mpsc::channel();
        wakeup::listen(&worker.holder.lease, move |uploading| sender.send(uploading).is_ok() && wake());
        Ok(Self {
            lease: study.take_lease(worker.holder.clone())?,
            study,
            worker,
            given: HashSet::new(),
            uploading: HashSet::new(),
            load: Load::default(),
            backoff: Backoff::start(),
            wakeups,
            is_ever_woken: false,
            server_seen: Instant::now(),
        })
    }

    /// Reserves a trial if there is one, and room for it. It does not wait.
    pub fn ask(&mut self) -> Result<Offer> {
        self.catch_up()?;
        if !self.has_room() {
            return Ok(Offer::Wait(Wait::Busy));
        }
        let offer = self.lack_of_time()?.map_or_else(|| self.study.reserve(&self.worker), Ok)?;
        match &offer {
            Offer::Trial(line) => {
                self.given.extend(line.number());
                self.uploading
                    .retain(|&number| Some(number) != line.number() && self.given.contains(&number));
                self.backoff = Backoff::start();
            }
            _ if self.is_busy() => return Ok(Offer::Wait(Wait::Busy)),
            // A server that is at work may take as long as it needs; one that is absent, only so long.
            Offer::Wait(Wait::References) => self.server_seen = Instant::now(),
            Offer::Wait(Wait::Server) if self.server_seen.elapsed() >= self.worker.wait => {
                return Err(Error::NoServer(self.worker.wait));
            }
            _ => {}
        }
        Ok(offer)
    }

    fn catch_up(&mut self) -> Result<()> {
        for uploading in self.wakeups.try_iter() {
            self.is_ever_woken = true;
            self.uploading.extend(uploading);
        }
        self.study.refresh()?;
        let held: HashSet<u64> = self.held().map(|open| open.trial.number).collect();
        self.given.retain(|number| held.contains(number));
        // A trial whose result was damaged is open again, although nobody is working on it.
        held.difference(&self.given).try_for_each(|&number| self.study.hand_back(number, None))?;
        let is_uploaded = |open: &&Open| open.upload.is_some() || self.uploading.contains(&open.trial.number);
        let uploaded = self.held().filter(is_uploaded).count();
        let load = Load { working: self.held().count() - uploaded, uploaded };
        if std::mem::replace(&mut self.load, load) != load {
            self.backoff = Backoff::start();
        }
        Ok(())
    }

    fn held(&self) -> impl Iterator<Item = &Open> {
        self.study.ledger().held_by(&self.worker.holder)
    }

    fn has_room(&self) -> bool {
        let slots = self.worker.in_flight;
        self.load.working < slots && self.load.uploaded < slots * UPLOADS_PER_SLOT
    }

    /// The answer if no further trial fits before the deadline. That the study is over comes first.
    fn lack_of_time(&mut self) -> Result<Option<Offer>> {
        let Some(deadline) = self.worker.deadline else { return Ok(None) };
        let left = deadline.saturating_duration_since(Instant::now());
        let needed = self.study.usual_duration().unwrap_or_default();
        let is_moot = left > needed
            || (self.study.ending().is_some()
                && (!self.worker.holder.stays || (!self.is_busy() && self.study.status()?.is_over())));
        Ok((!is_moot).then_some(Offer::OutOfTime { left, needed }))
    }

    /// Whether it had an open trial when it last asked.
    pub fn is_busy(&self) -> bool {
        self.held().next().is_some()
    }

    /// For how long nothing has happened to its trials.
    pub fn waited(&self) -> Duration {
        self.backoff.waited()
    }

    /// How long to wait before asking again. Once others are known to wake it, a busy node need not look often.
    pub fn pause(&self) -> Duration {
        if self.is_ever_woken && !self.has_room() { backoff::LONGEST } else { self.backoff.pause() }
    }

    /// Hands its trials back at no cost, and ends its lease. If the store fails, the lease runs out instead.
    pub fn leave(self) {
        if self.is_busy() {
            let _ = self.study.hand_back_all(&self.worker.holder);
        }
        drop(self.lease);
        self.study.end_lease(&self.worker.holder);
    }
}

impl Study {
    /// Runs trials until the study is over, also those that dead nodes leave. An error of `objective` fails its trial.
    pub fn optimize(
        &mut self,
        worker: Worker,
        mut objective: impl FnMut(&Params) -> std::result::Result<Metrics, Box<dyn std::error::Error>>,
    ) -> Result<()> {
        let mut follower = Follower::start(self, worker, || false)?;
        let mut work = || loop {
            match follower.ask()? {
                Offer::Trial(mut line) => {
                    match objective(line.params().unwrap_or(&Params::new())) {
                        Ok(metrics) => line.set("metrics", metrics),
                        Err(error) => line.set("error", error.to_string()),
                    }
                    follower.study.record(&line)?;
                }
                Offer::Wait(_) => std::thread::sleep(follower.pause()),
                _ => return Ok(()),
            }
        };
        let outcome = work();
        follower.leave();
        outcome
    }
}
