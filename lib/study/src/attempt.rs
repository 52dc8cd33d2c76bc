//! A stage's hold on the trial that it is working on.
//!
//! All talk with the store happens on a thread of its own, so a slow or absent store never stalls the command's
//! output or a signal. The trial runs on through an outage.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use muster_search::{Criterion, Metrics, Progress};

use crate::connection::persist;
use crate::{Definition, Holder, Lease, Patience, Pruning, Result, Study, TrialLine};

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// A chatty command's reports are judged against a view of the study that is at most this old.
const SHORTEST_BETWEEN_LOOKS: Duration = Duration::from_millis(250);

/// A study that several threads use.
#[derive(Clone)]
pub struct SharedStudy(pub(crate) Arc<Mutex<Study>>);

impl SharedStudy {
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
pub enum StopReason {
    /// Its lease was lost, or it was handed back or finished elsewhere.
    Lost,
    /// The pruner stopped it at this step.
    Pruned(f64),
}

enum Message {
    Progress { step: f64, numbers: Metrics },
    WindDown(Duration),
}

/// Work on one trial line. While it holds the trial, it renews the lease, feeds the pruner, and notices when the trial
/// is taken away. It holds none if the line has no lease to keep, or no store to keep it in just now.
#[derive(Default)]
pub struct Attempt {
    /// That of the line's study as the attempt began, if the study could be opened.
    pub definition: Option<Definition>,
    hold: Option<Hold>,
}

struct Hold {
    study: SharedStudy,
    messages: Sender<Message>,
    stop_reason: Arc<OnceLock<StopReason>>,
    thread: JoinHandle<Watcher>,
}

struct Watcher {
    study: SharedStudy,
    number: u64,
    attempt: Option<u32>,
    lease: Lease,
    stop_reason: Arc<OnceLock<StopReason>>,
    /// The pruner as it was when the attempt began, and the objectives that it does not watch.
    pruning: Option<(Pruning, Vec<Criterion>)>,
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

    fn is_taken_away(&self) -> bool {
        let mut study = self.study.lock();
        study.refresh().is_ok() && study.holder_of(self.number, self.attempt).is_none()
    }

    fn look(&mut self) {
        if self.is_taken_away() {
            let _ = self.stop_reason.set(StopReason::Lost);
        }
        self.looked = Instant::now();
    }

    fn judge(&mut self, step: f64, numbers: &Metrics) {
        let Some((pruner, rivals)) = self.pruning.as_ref().filter(|_| self.stop_reason.get().is_none())
        else {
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
            let _ = self.stop_reason.set(StopReason::Pruned(step));
        }
    }

    /// A failure leaves other trials with one fewer to be compared with.
    fn publish_progress(&self) {
        let _ =
            self.progress.reports().map(|reports| self.study.lock().report_progress(self.number, &reports));
    }
}

impl Attempt {
    /// Starts work on `line`; `None` if, as of the study's last refresh, its attempt is no longer held.
    pub(crate) fn begin(study: SharedStudy, line: &TrialLine) -> Option<Self> {
        let open = study.lock();
        let definition = Some(open.definition().clone());
        let Some(number) = line.number().filter(|_| !line.is_recorded()) else {
            return Some(Self { definition, hold: None });
        };
        let Definition { goal, pruner, .. } = open.definition();
        let stop_reason = Arc::new(OnceLock::new());
        let watcher = Watcher {
            study: study.clone(),
            number,
            attempt: line.attempt(),
            lease: open.share_lease(number, line.attempt())?,
            stop_reason: Arc::clone(&stop_reason),
            pruning: pruner.as_ref().map(|pruner| (pruner.clone(), goal.rivals_of(&pruner.metric))),
            progress: Progress::new(pruner.as_ref().is_none_or(|pruner| pruner.knows_direction(goal))),
            looked: Instant::now(),
            winding_down: None,
        };
        let (messages, inbox) = mpsc::channel();
        let thread = thread::spawn(move || watcher.run(&inbox));
        Some(Self { definition, hold: Some(Hold { study: study.clone(), messages, stop_reason, thread }) })
    }

    /// How the progress of a held trial is read.
    pub fn pruning(&self) -> Option<&Pruning> {
        self.hold.as_ref().and(self.definition.as_ref()?.pruner.as_ref())
    }

    /// Checks that the study of a held trial can rank `metrics` that are measured on a machine of this `kind`.
    pub fn check_hardware(&self, kind: &str, metrics: &[&str]) -> Result<()> {
        self.hold.as_ref().map_or(Ok(()), |hold| hold.study.lock().check_hardware(kind, metrics))
    }

    /// Passes on a progress line's numbers. One that is not finite is null.
    pub fn report(&self, step: f64, numbers: Metrics) {
        let _ = self.hold.as_ref().map(|hold| hold.messages.send(Message::Progress { step, numbers }));
    }

    /// Says that the command is being stopped, and may use its folder for `grace` more.
    pub fn wind_down(&self, grace: Duration) {
        let _ = self.hold.as_ref().map(|hold| hold.messages.send(Message::WindDown(grace)));
    }

    /// Why work should end, if it should.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.hold.as_ref()?.stop_reason.get().copied()
    }

    /// Ends the hold with the line that the stage has made, or with none, which hands the trial back.
    ///
    /// Returns the line unless it should be dropped. A result counts if it comes first, whoever holds the trial. But
    /// a failure after a lost lease may be due to whatever lost it.
    /// `patience` is for handing back, without which a node that renews the lease would hold the trial for ever.
    pub fn end(self, line: Option<TrialLine>, patience: &Patience) -> Result<Option<TrialLine>> {
        let Some(hold) = self.hold else { return Ok(line) };
        drop(hold.messages);
        let Ok(watcher) = hold.thread.join() else { return Ok(line) };
        let Watcher { study, number, attempt, winding_down, .. } = &watcher;
        winding_down.as_ref().inspect(|holder| study.lock().end_lease(holder));
        let Some(line) = line else {
            return persist(Some(patience), || study.lock().hand_back(*number, *attempt)).map(|()| None);
        };
        if line.has_ended() && watcher.is_taken_away() {
            return Ok(None);
        }
        watcher.publish_progress();
        Ok(Some(line))
    }
}
