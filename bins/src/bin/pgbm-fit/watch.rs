//! What happens between trees: lines of progress, checkpoints, and signals.

use std::time::{Duration, Instant};

use muster_boost::{Fit, Observer, Order, Summary};
use muster_cli::exit::Failure;
use muster_collective::Reduction;
use serde::Serialize;

use crate::files::Files;
use crate::flags::Flags;
use muster_job::Job;

/// With `--checkpoint` and without: the least time between two checkpoints.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(60)];
/// The pause is also this many times as long as the last checkpoint took, which bounds their cost.
const PAUSE_PER_SAVE: u32 = 50;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    Start {
        rows: u64,
        features: usize,
        categorical: Vec<&'a str>,
        ranks: usize,
        threads: usize,
        simd: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        gpu: Option<&'a str>,
    },
    Resumed {
        trees: usize,
    },
    Progress(Standing),
    Family {
        distribution: &'a str,
        tree_correlation: f64,
    },
    Stopped {
        trees: usize,
    },
    Done(Standing),
}

#[derive(Serialize)]
pub struct Standing {
    #[serde(flatten)]
    summary: Summary,
    seconds: f64,
}

impl Standing {
    pub fn new(summary: Summary, started: Instant) -> Self {
        Self { summary, seconds: started.elapsed().as_millis() as f64 / 1000.0 }
    }
}

pub struct Watch<'a> {
    flags: &'a Flags,
    job: &'a Job,
    files: Option<&'a Files>,
    started: Instant,
    pause: Duration,
    /// When the last order was given, and when the next checkpoint is due.
    ordered: Instant,
    due: Instant,
    has_saved: bool,
}

impl<'a> Watch<'a> {
    pub fn new(flags: &'a Flags, job: &'a Job, files: Option<&'a Files>, started: Instant) -> Self {
        let (pause, now) = (PAUSES[usize::from(!flags.saves_often())], Instant::now());
        Self { flags, job, files, started, pause, ordered: now, due: now + pause, has_saved: false }
    }
}

impl Observer for Watch<'_> {
    type Error = Failure;

    fn order(&mut self) -> Order {
        self.ordered = Instant::now();
        let own = match self.files {
            _ if self.job.is_signalled() => Order::Stop,
            Some(_) if self.ordered >= self.due => Order::Save,
            _ => Order::GoOn,
        };
        [Order::GoOn, Order::Save, Order::Stop]
            [self.job.collective().reduce(Reduction::Max, own as i64) as usize]
    }

    fn save(&mut self, checkpoint: &[u8]) -> Result<(), Failure> {
        self.files.map(|files| files.write_checkpoint(checkpoint)).transpose()?;
        // The first also hashes the table, which the others need not.
        let cost = if std::mem::replace(&mut self.has_saved, true) {
            self.ordered.elapsed()
        } else {
            Duration::ZERO
        };
        self.due = Instant::now() + self.pause.max(cost * PAUSE_PER_SAVE);
        Ok(())
    }

    fn found_checkpoint(&mut self, trees: Option<usize>) -> Result<(), Failure> {
        match (trees, self.files) {
            (Some(trees), _) => self.job.emit(&Event::Resumed { trees }),
            (None, Some(files)) => files.set_checkpoint_aside().map(|aside| {
                let (checkpoint, aside) = (files.checkpoint.display(), aside.display());
                self.job.note(format!("{checkpoint} is damaged, or from other data, parameters or loss; it is set aside as {aside}; starting afresh"));
            }),
            (None, None) => Ok(()),
        }
    }

    fn grew(&mut self, fit: &Fit<'_>) -> Result<(), Failure> {
        if self.flags.verbose < 2 || fit.trees() % self.flags.report_every != 0 {
            return Ok(());
        }
        self.job.emit(&Event::Progress(Standing::new(fit.summary(), self.started)))
    }
}
