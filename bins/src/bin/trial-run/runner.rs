//! One attempt at one trial, from its line to the line with its outcome.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster::search::command::{
    HANDS_BACK, check_started, conclude, failure_fields, interruption, job_for, prepare_folder, take_turn,
    writing,
};
use muster::search::cures::{cured, explain_lack};
use muster::search::{patience_for_space, variable};
use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_formats::jsonl::{Object, object};
use muster_process::halt::Halt;
use muster_process::host::{self, Use};
use muster_process::{Exit, Job, Logs, NoScore, Scoring, Signal, Source, averaged, score};
use muster_study::{Attempt, LATENCIES, Pruning, StopReason, TrialLine};
use serde_json::json;

use crate::flags::Flags;
use crate::folder;

/// Keeps a command that always exits 75 at once from spinning.
const SHORTEST_TURN: Duration = Duration::from_millis(500);
/// How often a run that failed for lack of space is repeated. The command itself may be what fills the disk.
const RETRIES_FOR_SPACE: u32 = 2;

/// How a run ended.
enum Verdict {
    Scored(Object),
    /// The fields that say that it failed or was pruned.
    Ended(Object),
    /// It says nothing about the trial, which is for someone to run again.
    Void,
}

pub struct Runner<'a> {
    pub flags: &'a Flags,
    pub halt: &'a Halt,
    /// Set when another trial has made this stage give up.
    pub is_abandoned: &'a AtomicBool,
    pub slot: usize,
    pub attempt: Attempt,
}

/// The command as it is recorded.
pub fn command_text(job: &Job) -> Vec<String> {
    job.command.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
}

impl Runner<'_> {
    /// The line to print; `None` if the trial was handed back or taken away.
    pub fn run(self, mut line: TrialLine) -> Result<Option<TrialLine>, Failure> {
        let fields = self.run_in_its_folder(&mut line);
        conclude(self.attempt, line, fields, self.halt, self.flags.patience)
    }

    fn writing<T>(&self, dir: &Path, write: impl FnMut() -> io::Result<T>) -> Result<T, Failure> {
        writing(dir, &patience_for_space(self.halt, self.flags.patience), write)
    }

    fn run_in_its_folder(&self, line: &mut TrialLine) -> Result<Option<Object>, Failure> {
        if self.flags.elapsed {
            self.attempt
                .check_hardware(&self.flags.machine.hardware(), &[&self.flags.metric])
                .map_err(cured)?;
        }
        let Some(mut dir) = line.dir().map(Path::to_owned) else {
            let dir =
                tempfile::tempdir().map_err(|error| Failure::failed(format!("{error}; check TMPDIR")))?;
            return self.run_in(line, dir.path());
        };
        // The files of a recorded trial are those that earned its score, and stay as they are.
        if line.is_recorded() {
            self.job(line, &dir, 1)?;
            dir = self.writing(&dir, || folder::copy_for_rerun(&dir))?;
            line.set("dir", dir.display().to_string());
        }
        self.run_in(line, &dir)
    }

    fn job(&self, line: &TrialLine, dir: &Path, repeat: u32) -> Result<Job, Failure> {
        let mut job = job_for(&self.flags.command, line, dir, &self.flags.placeholders(self.slot, repeat))?;
        let gpu = self.flags.gpus.iter().cycle().nth(self.slot);
        job.variables.extend(gpu.map(|gpu| ("CUDA_VISIBLE_DEVICES".to_owned(), gpu.clone())));
        Ok(Job { grace: self.flags.grace, timeout: self.flags.timeout, ..job })
    }

    fn scoring(&self, line: &TrialLine, dir: &Path, repeat: u32) -> Result<Scoring, Failure> {
        let source = match self.flags {
            Flags { result: Some(path), .. } => {
                let named = job_for(
                    std::slice::from_ref(path),
                    line,
                    dir,
                    &self.flags.placeholders(self.slot, repeat),
                )?;
                Source::File(named.command.iter().collect())
            }
            Flags { regex: Some(pattern), .. } => Source::Pattern(pattern.clone()),
            Flags { elapsed: true, .. } => Source::Elapsed,
            _ => Source::LastLine,
        };
        let criteria = self.attempt.definition.iter().flat_map(|definition| definition.goal.criteria());
        let required = criteria.map(|criterion| criterion.metric).collect();
        Ok(Scoring { source, name: self.flags.metric.clone(), required })
    }

    fn interruption(&self) -> Option<Signal> {
        let is_abandoned = self.is_abandoned.load(Ordering::Relaxed);
        interruption(self.halt, &self.attempt).or(is_abandoned.then_some(Signal::SIGTERM))
    }

    /// The fields to add to the line.
    fn run_in(&self, line: &TrialLine, dir: &Path) -> Result<Option<Object>, Failure> {
        let Flags { repeats, metric, elapsed, machine, share_host, patience, .. } = self.flags;
        let command = command_text(&self.job(line, dir, 1)?);
        let (number, attempt) = (line.number().unwrap_or_default(), line.attempt().unwrap_or(1));
        // A requeued trial, unlike one that was cut short, is meant to be run again.
        let is_usable = |fields: &Object| {
            line.is_resumed() && fields.get("hardware").is_none_or(|kind| *kind == machine.hardware())
        };
        if let Some(fields) = folder::kept_result(dir, &self.flags.request(), attempt).filter(is_usable) {
            note(format!(
                "trial {number} had finished before its last attempt was cut short; using that result"
            ));
            return Ok(Some(fields));
        }
        prepare_folder(line, dir, &patience_for_space(self.halt, *patience))?;
        let Some(_turn) = take_turn(Use::Trial, *share_host, || self.interruption().is_some())? else {
            return Ok(None);
        };

        let (mut runs, mut seconds) = (Vec::new(), 0.0);
        let mut fields = loop {
            let (verdict, elapsed) = self.run_with_room(line, dir, runs.len() as u32 + 1)?;
            seconds += elapsed.as_secs_f64();
            match verdict {
                Verdict::Scored(metrics) => runs.push(metrics),
                Verdict::Ended(fields) => break fields,
                Verdict::Void => return Ok(None),
            }
            if runs.len() == *repeats as usize {
                break object(json!({"metrics": averaged(runs)}));
            }
        };
        let seconds = (seconds * 1e3).round() / 1e3;
        fields.extend(object(json!({"command": command, "host": host::name(), "run_seconds": seconds})));
        fields.extend(variable("SLURM_JOB_ID").map(|job| ("slurm_job_id".to_owned(), job.into())));
        if !fields.contains_key("error") && !fields.contains_key("pruned") {
            if *elapsed || LATENCIES.iter().any(|latency| fields["metrics"].get(latency).is_some()) {
                fields.insert("hardware".to_owned(), machine.hardware().into());
            }
            fields.extend(elapsed.then(|| ("timed".to_owned(), metric.as_str().into())));
            folder::keep_result(dir, &self.flags.request(), attempt, &fields);
        }
        Ok(Some(fields))
    }

    /// A run that fails on a full disk says nothing about its parameters, so it is repeated once there is room.
    fn run_with_room(
        &self,
        line: &TrialLine,
        dir: &Path,
        repeat: u32,
    ) -> Result<(Verdict, Duration), Failure> {
        for _ in 0..RETRIES_FOR_SPACE {
            let (verdict, elapsed) = self.run_once(line, dir, repeat)?;
            let Verdict::Ended(fields) = &verdict else { return Ok((verdict, elapsed)) };
            let stderr = fields.get("stderr").and_then(|text| text.as_str()).unwrap_or_default();
            let says_so =
                stderr.contains("No space left on device") || stderr.contains("Disk quota exceeded");
            if fields.contains_key("pruned") || (!says_so && folder::check_room(dir).is_ok()) {
                return Ok((verdict, elapsed));
            }
            let number = line.number().unwrap_or_default();
            note(format!("trial {number} failed for lack of space, and runs again"));
            self.halt.sleep(SHORTEST_TURN);
            self.writing(dir, || folder::check_room(dir))?;
            if self.interruption().is_some() {
                return Ok((Verdict::Void, elapsed));
            }
        }
        self.run_once(line, dir, repeat)
    }

    fn run_once(&self, line: &TrialLine, dir: &Path, repeat: u32) -> Result<(Verdict, Duration), Failure> {
        let job = self.job(line, dir, repeat)?;
        let scoring = self.scoring(line, dir, repeat)?;
        let logs =
            self.writing(dir, || Logs::create(dir, self.flags.max_log, "--max-log raises the limit"))?;
        // Later repeats would report the same steps again.
        let pruning = self.attempt.pruning().filter(|_| repeat == 1);
        let mut progress = Object::new();
        let on_line = |text: &str| {
            if let Some(Pruning { metric, step, .. }) = pruning
                && let Some((step, numbers)) = score::progress_in(text, metric, step.as_deref())
            {
                progress.insert(metric.clone(), numbers[metric].as_f64().into());
                self.attempt.report(step, numbers);
            }
        };
        // The keeper needs a moment after the grace to kill what is left.
        let wind_down = |_: &Signal| self.attempt.wind_down(job.grace + Duration::from_secs(1));
        let (report, metrics) =
            scoring.run(&job, Some(logs), on_line, || self.interruption().inspect(wind_down))?;
        check_started(&job, &self.flags.command, &report)?;
        if let Some(pruning) = pruning.filter(|_| report.exit == Exit::Code(0) && progress.is_empty()) {
            static WARNING: Once = Once::new();
            let example = json!({"step": 1, &pruning.metric: 0.5});
            WARNING.call_once(|| {
                note(format!("warning: the pruner saw no progress; print lines such as {example}"))
            });
        }

        let failed =
            |failure, reason: &dyn Display| Verdict::Ended(failure_fields(failure, reason, Some(&report)));
        let number = line.number().unwrap_or_default();
        let verdict = match (&report.exit, self.attempt.stop_reason().filter(|_| report.was_stopped)) {
            (Exit::TimedOut(_), _) => failed("timeout", &report.exit),
            (_, Some(StopReason::Pruned(step))) => {
                Verdict::Ended(object(json!({"pruned": true, "pruned_at": step, "metrics": progress})))
            }
            (_, Some(StopReason::Lost)) => {
                note(format!("trial {number} was stopped: its lease was lost, or it was handed back"));
                Verdict::Void
            }
            _ if report.was_preempted(self.halt) => Verdict::Void,
            (&HANDS_BACK, _) => {
                note(format!("trial {number} is handed back, as its command exited 75"));
                self.halt.sleep(SHORTEST_TURN.saturating_sub(report.elapsed));
                Verdict::Void
            }
            (Exit::Code(0), _) => match metrics {
                Ok(metrics) => Verdict::Scored(metrics),
                Err(lack @ NoScore::NotFinite(_)) => failed("nan", &lack),
                Err(lack) => failed("no_score", &explain_lack(&lack)),
            },
            (Exit::Signal(_), _) => failed("signal", &report.exit),
            (exit, _) => failed("exit", exit),
        };
        Ok((verdict, report.elapsed))
    }
}
