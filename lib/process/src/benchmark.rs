//! Runs a command until there are enough samples of its latency.

use std::time::{Duration, Instant};

use crate::capture::{Lines, Stream};
use crate::latency::{Summary, samples_in};
use crate::{Error, Job, Report, Signal};

const DEFAULT_RUNS: usize = 10;
/// Further samples would not move the median, and only take memory.
const MAX_SAMPLES: usize = 10_000_000;

/// How a command is timed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Benchmark {
    /// How many first samples are thrown away.
    pub warmup: usize,
    /// The fewest samples: by default 10, unless there is a duration or the command prints them.
    pub runs: Option<usize>,
    /// The least time for which samples are taken.
    pub duration: Option<Duration>,
    /// Whether the command prints milliseconds, in place of being timed.
    pub reads_samples: bool,
}

/// How a benchmark ended.
#[derive(Debug)]
pub enum Measurement {
    /// With enough samples.
    Timed(Summary),
    /// At a run that did not succeed, or that succeeded without printing a sample.
    Failed(Report),
    /// It was stopped between two runs.
    Stopped,
}

impl Benchmark {
    /// Times `job`, unless `wants_stop` gives a signal first.
    pub fn run(&self, job: &Job, wants_stop: impl Fn() -> Option<Signal>) -> Result<Measurement, Error> {
        let usual_runs = if self.duration.is_some() || self.reads_samples { 1 } else { DEFAULT_RUNS };
        let count = self.warmup.saturating_add(self.runs.unwrap_or(usual_runs));
        let mut samples = Vec::new();
        let mut warm_since = Instant::now();
        while samples.len() < count
            || (samples.len() < MAX_SAMPLES && self.duration.is_some_and(|time| warm_since.elapsed() < time))
        {
            if wants_stop().is_some() {
                return Ok(Measurement::Stopped);
            }
            let (mut lines, mut taken) = (Lines::default(), Vec::new());
            let mut read = |stream, bytes: &[u8]| {
                if self.reads_samples && stream == Stream::Stdout && taken.len() < MAX_SAMPLES {
                    lines.feed(bytes, |line| taken.extend(samples_in(line)));
                }
            };
            let report = job.run(&mut read, &wants_stop)?;
            read(Stream::Stdout, b"\n");
            taken.extend((!self.reads_samples).then_some(report.elapsed.as_nanos() as f64 / 1e6));
            if !report.has_succeeded() || taken.is_empty() {
                return Ok(Measurement::Failed(report));
            }
            samples.extend(taken);
            if samples.len() <= self.warmup {
                warm_since = Instant::now();
            }
        }
        Ok(Summary::of(samples.split_off(self.warmup)).map_or(Measurement::Stopped, Measurement::Timed))
    }
}
