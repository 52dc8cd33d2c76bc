//! One benchmark, as the flags and the study ask for it.

use std::path::Path;
use std::time::Duration;

use muster::search::command::{
    HANDS_BACK, check_started, failure_fields, interruption, job_for, prepare_folder, take_turn,
};
use muster::search::patience_for_space;
use muster_cli::exit::Failure;
use muster_formats::jsonl::{Object, object};
use muster_process::halt::Halt;
use muster_process::host::{self, Use};
use muster_process::latency::Summary;
use muster_process::{Benchmark, Job, Measurement, Report};
use muster_study::{Attempt, TrialLine};
use serde_json::json;

use crate::flags::Flags;

pub enum Outcome {
    Timed(Summary),
    Failed { reason: String, report: Report },
    // It was interrupted, and says nothing.
    Void,
}

pub struct Bench<'a> {
    pub flags: &'a Flags,
    pub halt: &'a Halt,
    pub attempt: &'a Attempt,
    /// The config's duration, which the flags override.
    pub seconds: Option<f64>,
}

impl Bench<'_> {
    pub fn measure(&self, job: Job) -> Result<Outcome, Failure> {
        let &Flags { warmup, runs, duration, samples, grace, timeout, share_host, .. } = self.flags;
        let cpus = self.flags.cpus.clone().map(|cpus| cpus.0).unwrap_or_default();
        let job = Job { grace, timeout, cpus, ..job };
        let configured = self.seconds.filter(|_| runs.is_none());
        let duration = duration.or(configured.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        let benchmark =
            Benchmark { warmup, runs: runs.map(|runs| runs as usize), duration, reads_samples: samples };
        let interruption = || interruption(self.halt, self.attempt);
        let Some(_turn) = take_turn(Use::Benchmark, share_host, || interruption().is_some())? else {
            return Ok(Outcome::Void);
        };
        let report = match benchmark.run(&job, interruption)? {
            Measurement::Timed(summary) => return Ok(Outcome::Timed(summary)),
            Measurement::Stopped => return Ok(Outcome::Void),
            Measurement::Failed(report) => report,
        };
        check_started(&job, &self.flags.command, &report)?;
        let reason = match &report.exit {
            exit if report.was_preempted(self.halt) || *exit == HANDS_BACK => return Ok(Outcome::Void),
            _ if report.has_succeeded() => "no sample; print milliseconds, one per line".to_owned(),
            exit => exit.to_string(),
        };
        Ok(Outcome::Failed { reason: format!("benchmark: {reason}"), report })
    }

    /// The fields to add to `line`; `None` if the benchmark was interrupted.
    pub fn measure_trial(&self, line: &TrialLine) -> Result<Option<Object>, Failure> {
        let job = job_for(&self.flags.command, line, line.dir().unwrap_or(Path::new(".")), &[])?;
        if let Some(dir) = line.dir() {
            prepare_folder(line, dir, &patience_for_space(self.halt, self.flags.patience))?;
        }
        Ok(match self.measure(job)? {
            Outcome::Timed(summary) => Some(object(
                json!({"metrics": summary, "timed_on": host::name(), "hardware": self.flags.machine.hardware()}),
            )),
            Outcome::Failed { reason, report } => Some(failure_fields("benchmark", reason, Some(&report))),
            Outcome::Void => None,
        })
    }
}
