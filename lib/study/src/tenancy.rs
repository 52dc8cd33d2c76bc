//! A stage's hold on the trial that it is working on.
//!
//! All talk with the store happens on a thread of its own, so a slow or absent store never stalls the command's
//! output or a signal. The trial runs on through an outage.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use muster_search::pruner::Curve;

use crate::{Holder, Lease, Study, TrialLine};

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
    Progress { step: f64, cost: f64 },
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
    curve: Curve,
    looked: Instant,
    winding_down: Option<Holder>,
}

impl Watcher {
    fn run(mut self, messages: &Receiver<Message>) -> Self {
        let period = (self.lease.holder().duration() / 3).min(LONGEST_BETWEEN_LOOKS);
        loop {
            match messages.recv_timeout(period.saturating_sub(self.looked.elapsed())) {
                Ok(Message::Progress { step, cost }) => self.judge(step, cost),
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

    fn judge(&mut self, step: f64, cost: f64) {
        let rule = self.study.lock().definition().pruner.as_ref().map(|pruner| pruner.rule);
        let Some(rule) = rule.filter(|_| self.eviction.get().is_none()) else { return };
        let previous = self.curve.last().map(|(step, _)| step);
        self.curve.push(step, cost);
        if !rule.is_checkpoint(previous, step) {
            return;
        }
        if rule.compares_running_trials() {
            let _ = self.study.lock().report_progress(self.number, &self.curve);
        } else if self.looked.elapsed() >= SHORTEST_BETWEEN_LOOKS {
            self.look();
        }
        if self.study.lock().should_prune(self.number, &self.curve) {
            let _ = self.eviction.set(Eviction::Pruned(step));
        }
    }
}

impl Tenancy {
    /// Starts to hold an attempt; `None` if, as of the study's last refresh, it is no longer held.
    pub fn begin(study: &SharedStudy, number: u64, attempt: Option<u32>) -> Option<Self> {
        let lease = study.lock().share_lease(number, attempt)?;
        let eviction = Arc::new(OnceLock::new());
        let watcher = Watcher {
            study: study.clone(),
            number,
            attempt,
            lease,
            eviction: Arc::clone(&eviction),
            curve: Curve::default(),
            looked: Instant::now(),
            winding_down: None,
        };
        let (messages, inbox) = mpsc::channel();
        Some(Self { messages, eviction, thread: thread::spawn(move || watcher.run(&inbox)) })
    }

    /// Passes on a progress line, with its value on a scale where lower is better.
    pub fn report(&self, step: f64, cost: f64) {
        let _ = self.messages.send(Message::Progress { step, cost });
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
    pub fn end(self, line: Option<TrialLine>) -> Option<TrialLine> {
        drop(self.messages);
        let Ok(Watcher { study, number, attempt, curve, winding_down, .. }) = self.thread.join() else {
            return line;
        };
        let mut study = study.lock();
        winding_down.inspect(|holder| study.end_lease(holder));
        // If the store fails here the lease runs out, which has the same effect later.
        let Some(line) = line else {
            let _ = study.hand_back(number, attempt);
            return None;
        };
        if line.has_ended() && study.refresh().is_ok() && study.holder_of(number, attempt).is_none() {
            return None;
        }
        if curve.last().is_some() {
            let _ = study.report_progress(number, &curve);
        }
        Some(line)
    }
}
