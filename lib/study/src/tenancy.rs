//! A stage's hold on the trial that it is working on.
//!
//! All talk with the store happens on a thread of its own, so a slow or absent store never stalls the command's
//! output or a signal. The trial runs on through an outage.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use muster_search::Metrics;
use muster_search::goal::Criterion;
use muster_search::progress::Progress;

use crate::connection::persist;
use crate::{Holder, Lease, Patience, Pruner, Result, Study, TrialLine};

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// A chatty command's reports are judged against a view of the study that is at most this old.
const SHORTEST_BETWEEN_LOOKS: Duration = Duration::from_millis(250);

/// A study that several threads use.
#[derive(Clone)]
pub struct SharedStudy(Arc<Mutex<Study>>);

impl SharedStudy {
    /// Shares `study`.
    pub fn new(study: Study) -> Self {
        Self(Arc::new(Mutex::new(study)))
    }

    /// Whether both share the same study.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Waits for this thread's turn.
    pub fn lock(&self) -> MutexGuard<'_, Study> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why work on a trial should end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eviction {
    /// Its lease was lost, or it was handed back or finished elsewhere.
    Lost,
    /// The pruner stopped it at this step.
    Pruned(f64),
}

enum Message {
    Progress { step: f64, numbers: Metrics },
    WindDown(Duration),
}

/// Renews the lease, feeds the pruner, and notices when the trial is taken away.
pub struct Tenancy {
    messages: Sender<Message>,
    eviction: Arc<OnceLock<Eviction>>,
    thread: JoinHandle<Watcher>,
}

struct Watcher {
    study: SharedStudy,
    number: u64,
    attempt: Option<u32>,
    lease: Lease,
    eviction: Arc<OnceLock<Eviction>>,
    /// The pruner as it was when the attempt began, and the objectives that it does not watch.
    pruning: Option<(Pruner, Vec<Criterion>)>,
    progress: Progress,
    looked: Instant,
    winding_down: Option<Holder>,
}

impl Watcher {
    fn run(mut self, messages: &Receiver<Message>) -> Self {
        let period = (self.lease.holder().duration() / 3).min(LONGEST_BETWEEN_LOOKS);
        loop {
            match messages.recv_timeout(period.saturating_sub(self.looked.elapsed())) {
                Ok(Message::Progress { step, numbers }) => self.judge(step, &numbers),
                Ok(Message::WindDown(grace)) => {
                    self.winding_down = self.study.lock().begin_winding_down(self.number, grace).ok()
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self,
            }
            if self.looked.elapsed() >= period {
                self.look();
            }
        }
    }

    fn look(&mut self) {
        let mut study = self.study.lock();
        if study.refresh().is_ok() && study.holder_of(self.number, self.attempt).is_none() {
            let _ = self.eviction.set(Eviction::Lost);
        }
        self.looked = Instant::now();
    }

    fn judge(&mut self, step: f64, numbers: &Metrics) {
        let Some((pruner, rivals)) = self.pruning.as_ref().filter(|_| self.eviction.get().is_none()) else {
            return;
        };
        let (rule, value) = (pruner.rule, numbers.get(&pruner.metric).and_then(|value| value.as_f64()));
        let rival_costs = rivals.iter().map(|rival| rival.cost_in(numbers)).collect();
        if !self.progress.push(step, pruner.direction.cost(value.unwrap_or(f64::NAN)), rival_costs) {
            return;
        }
        let is_at_checkpoint = self.progress.is_at_checkpoint(rule);
        if !is_at_checkpoint && !self.progress.seems_diverged() {
            return;
        }
        if is_at_checkpoint && rule.compares_running_trials() {
            self.publish_progress();
        } else if self.looked.elapsed() >= SHORTEST_BETWEEN_LOOKS {
            self.look();
        }
        if self.study.lock().should_prune(self.number, &self.progress) {
            let _ = self.eviction.set(Eviction::Pruned(step));
        }
    }

    /// A failure leaves other trials with one fewer to be compared with.
    fn publish_progress(&self) {
        let _ =
            self.progress.reports().map(|reports| self.study.lock().report_progress(self.number, &reports));
    }
}

impl Tenancy {
    /// Starts to hold an attempt; `None` if, as of the study's last refresh, it is no longer held.
    pub fn begin(study: &SharedStudy, number: u64, attempt: Option<u32>) -> Option<Self> {
        let open = study.lock();
        let (lease, goal, pruner) =
            (open.share_lease(number, attempt)?, &open.definition().goal, open.definition().pruner.as_ref());
        let eviction = Arc::new(OnceLock::new());
        let watcher = Watcher {
            study: study.clone(),
            number,
            attempt,
            lease,
            eviction: Arc::clone(&eviction),
            pruning: pruner.map(|pruner| (pruner.clone(), goal.rivals_of(&pruner.metric))),
            progress: Progress::new(pruner.is_none_or(|pruner| pruner.knows_direction(goal))),
            looked: Instant::now(),
            winding_down: None,
        };
        let (messages, inbox) = mpsc::channel();
        Some(Self { messages, eviction, thread: thread::spawn(move || watcher.run(&inbox)) })
    }

    /// Passes on a progress line's numbers. One that is not finite is null.
    pub fn report(&self, step: f64, numbers: Metrics) {
        let _ = self.messages.send(Message::Progress { step, numbers });
    }

    /// Says that the command is being stopped, and may use its folder for `grace` more.
    pub fn wind_down(&self, grace: Duration) {
        let _ = self.messages.send(Message::WindDown(grace));
    }

    /// Whether work should end.
    pub fn eviction(&self) -> Option<Eviction> {
        self.eviction.get().copied()
    }

    /// Ends the hold with the line that the stage has made, or with none, which hands the trial back.
    ///
    /// Returns the line unless it should be dropped. A result counts if it comes first, whoever holds the trial. But
    /// a failure after a lost lease may be due to whatever lost it.
    /// `patience` is for handing back, without which a node that renews the lease would hold the trial for ever.
    pub fn end(self, line: Option<TrialLine>, patience: &Patience) -> Result<Option<TrialLine>> {
        drop(self.messages);
        let Ok(watcher) = self.thread.join() else { return Ok(line) };
        let Watcher { study, number, attempt, winding_down, .. } = &watcher;
        winding_down.as_ref().inspect(|holder| study.lock().end_lease(holder));
        let Some(line) = line else {
            return persist(Some(patience), || study.lock().hand_back(*number, *attempt)).map(|()| None);
        };
        let is_taken_away = || {
            let mut study = study.lock();
            study.refresh().is_ok() && study.holder_of(*number, *attempt).is_none()
        };
        if line.has_ended() && is_taken_away() {
            return Ok(None);
        }
        watcher.publish_progress();
        Ok(Some(line))
    }
}
