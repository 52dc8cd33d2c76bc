//! One benchmark: a turn on the host, a warm-up, and runs until there are enough samples.

use std::path::Path;
use std::time::{Duration, Instant};

use muster::search::command::{
    STDERR_KEPT, check_started, failure_fields, job_for, prepare_folder, signal_for, take_turn, was_preempted,
};
use muster::search::patience_for_space;
use muster_cli::exit::{Exit, Failure};
use muster_formats::jsonl::{Object, object};
use muster_process::Signal;
use muster_process::capture::{Lines, Tail};
use muster_process::halt::Halt;
use muster_process::host::{self, Use};
use muster_process::job::{self, Job, Overseer};
use muster_process::latency::{self, Summary};
use muster_study::{Tenancy, TrialLine};
use serde_json::json;

use crate::flags::Flags;

const DEFAULT_RUNS: usize = 10;
/// Further samples would not move the median, and only take memory.
const MAX_SAMPLES: usize = 10_000_000;

pub enum Measurement {
    Timed(Summary),
    Failed {
        reason: String,
        stderr: String,
    },
    /// It was interrupted, and says nothing.
    Void,
}

pub struct Bench<'a> {
    pub flags: &'a Flags,
    pub halt: &'a Halt,
    pub tenancy: Option<&'a Tenancy>,
    /// The config's duration, which the flags override.
    pub seconds: Option<f64>,
}

struct Run<'a> {
    bench: &'a Bench<'a>,
    started: Instant,
    lines: Lines,
    printed: Vec<f64>,
    stderr: Tail,
    timed_out: Option<Duration>,
}

impl Overseer for Run<'_> {
    fn stdout(&mut self, bytes: &[u8]) {
        if self.bench.flags.samples && self.printed.len() < MAX_SAMPLES {
            self.lines.feed(bytes, |line| self.printed.extend(latency::samples_in(line)));
        }
    }

    fn stderr(&mut self, bytes: &[u8]) {
        self.stderr.feed(bytes);
    }

    fn wants_stop(&mut self) -> Option<Signal> {
        self.bench.interruption().or_else(|| {
            self.timed_out = self.bench.flags.timeout.filter(|&limit| self.started.elapsed() >= limit);
            self.timed_out.map(|_| Signal::SIGTERM)
        })
    }
}

impl Bench<'_> {
    fn interruption(&self) -> Option<Signal> {
        let is_evicted = self.tenancy.is_some_and(|tenancy| tenancy.eviction().is_some());
        self.halt.reason().map(signal_for).or(is_evicted.then_some(Signal::SIGTERM))
    }

    /// One run's samples, or how the whole benchmark ends.
    fn run_once(&self, job: &Job) -> Result<Result<Vec<f64>, Measurement>, Failure> {
        let (started, stderr) = (Instant::now(), Tail::new(STDERR_KEPT));
        let mut run = Run {
            bench: self,
            started,
            lines: Lines::default(),
            printed: Vec::new(),
            stderr,
            timed_out: None,
        };
        let report =
            job.run(&mut run).map_err(|error| Failure::failed(format!("cannot start a process: {error}")))?;
        check_started(job, &self.flags.command, &report)?;
        run.lines.finish(|line| run.printed.extend(latency::samples_in(line)));
        let failed = |reason: String| {
            Err(Measurement::Failed { reason: format!("benchmark: {reason}"), stderr: run.stderr.text() })
        };
        Ok(match (&report.exit, run.timed_out.filter(|_| report.was_stopped)) {
            (_, Some(limit)) => failed(format!("timed out after {limit:?}")),
            _ if was_preempted(&report, self.halt) => Err(Measurement::Void),
            (&job::Exit::Code(code), _) if code == Exit::Interrupted as i32 => Err(Measurement::Void),
            (job::Exit::Code(0), _) if !self.flags.samples => {
                Ok(vec![report.elapsed.as_nanos() as f64 / 1e6])
            }
            (job::Exit::Code(0), _) if run.printed.is_empty() => {
                failed("no sample; print milliseconds, one per line".to_owned())
            }
            (job::Exit::Code(0), _) => Ok(run.printed),
            (exit, _) => failed(exit.to_string()),
        })
    }

    pub fn measure(&self, job: Job) -> Result<Measurement, Failure> {
        let flags = self.flags;
        let job = Job {
            grace: flags.grace,
            cpus: flags.cpus.clone().map(|cpus| cpus.0).unwrap_or_default(),
            ..job
        };
        let configured = self
            .seconds
            .filter(|_| flags.runs.is_none())
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = flags.duration.or(configured);
        let usual_count = if duration.is_some() || flags.samples { 1 } else { DEFAULT_RUNS };
        let count = flags.warmup.saturating_add(flags.runs.map_or(usual_count, |runs| runs as usize));

        let Some(_turn) = take_turn(Use::Benchmark, flags.share_host, || self.interruption().is_some())?
        else {
            return Ok(Measurement::Void);
        };
        let (mut samples, mut warm_since) = (Vec::new(), Instant::now());
        while samples.len() < count
            || (samples.len() < MAX_SAMPLES && duration.is_some_and(|wanted| warm_since.elapsed() < wanted))
        {
            if self.interruption().is_some() {
                return Ok(Measurement::Void);
            }
            match self.run_once(&job)? {
                Ok(more) => samples.extend(more),
                Err(ending) => return Ok(ending),
            }
            if samples.len() <= flags.warmup {
                warm_since = Instant::now();
            }
        }
        Ok(Summary::of(samples.split_off(flags.warmup)).map_or(Measurement::Void, Measurement::Timed))
    }

    /// The fields to add to `line`; `None` if the benchmark was interrupted.
    pub fn measure_trial(&self, line: &TrialLine) -> Result<Option<Object>, Failure> {
        let job = job_for(&self.flags.command, line, line.dir().unwrap_or(Path::new(".")), &[])
            .map_err(Failure::bad_input)?;
        line.dir()
            .map(|dir| prepare_folder(line, dir, &patience_for_space(self.halt, self.flags.patience)))
            .transpose()?;
        Ok(match self.measure(job)? {
            Measurement::Timed(summary) => Some(object(
                json!({"metrics": summary, "timed_on": host::name(), "hardware": self.flags.machine.hardware()}),
            )),
            Measurement::Failed { reason, stderr } => Some(failure_fields("benchmark", &reason, &stderr)),
            Measurement::Void => None,
        })
    }
}
