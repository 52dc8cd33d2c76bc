//! What happens between trees: lines of progress, checkpoints, and signals.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use muster_boost::{Action, Choice, Observer, Progress, Schema, Summary};
use muster_job::Job;
use serde::Serialize;

use crate::files::Files;
use crate::flags::Flags;

/// The least time between two checkpoints, without `--checkpoint` and with it.
const PAUSE: Duration = Duration::from_secs(60);
const SHORT_PAUSE: Duration = Duration::from_millis(100);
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
    Progress {
        #[serde(flatten)]
        timed: Timed,
        #[serde(skip_serializing_if = "Option::is_none")]
        seconds_left: Option<f64>,
    },
    Chosen(&'a Choice),
    Family {
        distribution: &'a str,
        tree_correlation: f64,
    },
    Stopped {
        trees: usize,
    },
    Done(Timed),
}

#[derive(Serialize)]
pub struct Timed {
    #[serde(flatten)]
    summary: Summary,
    seconds: f64,
}

impl Timed {
    pub fn since(started: Instant, summary: Summary) -> Self {
        Self { summary, seconds: started.elapsed().as_millis() as f64 / 1000.0 }
    }
}

pub struct Reporter<'a> {
    flags: &'a Flags,
    job: &'a Job,
    /// Rank 0 has them.
    files: Option<&'a Files>,
    gpu: Option<&'a str>,
    started: Instant,
    /// When the last action was asked for, and when the next checkpoint is due.
    asked: Instant,
    due: Instant,
    has_saved: bool,
    /// When the first new trees were told of, and how many there were then.
    first_growth: Option<(Instant, usize)>,
    /// Whether a line on the terminal shows the progress.
    has_status: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(
        flags: &'a Flags,
        job: &'a Job,
        files: Option<&'a Files>,
        gpu: Option<&'a str>,
        started: Instant,
    ) -> Self {
        Self {
            flags,
            job,
            files,
            gpu,
            started,
            asked: started,
            due: started,
            has_saved: false,
            first_growth: None,
            has_status: false,
        }
    }

    /// Clears the line on the terminal.
    pub fn finish(self) {
        if self.has_status {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }

    /// By the pace so far.
    fn seconds_left(&mut self, progress: Progress) -> Option<f64> {
        let (since, before) = *self.first_growth.get_or_insert((Instant::now(), progress.trees));
        let pace = since.elapsed().as_secs_f64() / (progress.trees - before) as f64;
        Some((10.0 * pace * progress.trees_left? as f64).ceil() / 10.0).filter(|seconds| seconds.is_finite())
    }

    fn pause(&self) -> Duration {
        if self.flags.saves_often() { SHORT_PAUSE } else { PAUSE }
    }
}

impl Observer for Reporter<'_> {
    fn started(&mut self, schema: &Schema, rows: u64) {
        self.job.defer_signals();
        self.due = Instant::now() + self.pause();
        let categorical = schema.features.iter().filter(|feature| feature.categories.is_some());
        self.job.emit(&Event::Start {
            rows,
            features: schema.features.len(),
            categorical: categorical.map(|feature| &*feature.name).collect(),
            ranks: self.job.collective().size(),
            threads: rayon::current_num_threads(),
            simd: self.flags.common.simd().name(),
            gpu: self.gpu,
        });
    }

    fn load_checkpoint(&mut self) -> io::Result<Vec<u8>> {
        self.files.map_or(Ok(Vec::new()), Files::read_checkpoint)
    }

    fn found_checkpoint(&mut self, trees: Option<usize>) -> io::Result<()> {
        if let Some(trees) = trees {
            self.job.emit(&Event::Resumed { trees });
        } else if let Some(files) = self.files {
            self.job.note(format!(
                "{} is damaged, or from other data, parameters or loss; it is set aside as {}; starting afresh",
                files.checkpoint.display(),
                files.set_checkpoint_aside()?.display()
            ));
        }
        Ok(())
    }

    fn next_action(&mut self) -> Action {
        self.asked = Instant::now();
        match self.files {
            _ if self.job.is_signalled() => Action::Stop,
            Some(_) if self.asked >= self.due => Action::Save,
            _ => Action::GoOn,
        }
    }

    fn save_checkpoint(&mut self, checkpoint: &[u8]) -> io::Result<()> {
        self.files.map_or(Ok(()), |files| files.write_checkpoint(checkpoint))?;
        // The first also hashes the table, which the others need not.
        let cost = if self.has_saved { self.asked.elapsed() } else { Duration::ZERO };
        self.has_saved = true;
        self.due = Instant::now() + self.pause().max(cost * PAUSE_PER_SAVE);
        Ok(())
    }

    fn grew(&mut self, progress: Progress, summary: &mut dyn FnMut() -> Summary) {
        let seconds_left = self.seconds_left(progress);
        if self.flags.verbose < 2 || progress.trees % self.flags.report_every >= progress.added {
            return;
        }
        self.job.emit(&Event::Progress { timed: Timed::since(self.started, summary()), seconds_left });
        // Where both go to the terminal, the lines show it already.
        if self.job.is_leader() && io::stderr().is_terminal() && !io::stdout().is_terminal() {
            let left = seconds_left.map(|seconds| format!(", about {seconds:.0} s left")).unwrap_or_default();
            self.has_status = write!(io::stderr(), "\r\x1b[K{} trees{left}", progress.trees).is_ok();
        }
    }
}
