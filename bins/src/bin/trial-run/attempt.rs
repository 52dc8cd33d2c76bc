//! One attempt at one trial, from its line to the line with its outcome.

use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster::search::command::{
    check_started, failure_fields, job_for, prepare_folder, signal_for, take_turn, was_preempted, writing,
};
use muster::search::flags::variable;
use muster::search::patience_for_space;
use muster::search::stage::Input;
use muster::search::studies::{Claim, conclude};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::note;
use muster_formats::jsonl::{Object, object};
use muster_process::Signal;
use muster_process::halt::Halt;
use muster_process::host::{self, Use};
use muster_process::job::{self, Job};
use muster_study::{Eviction, LATENCIES, Patience, Pruner, Tenancy, TrialLine};
use serde_json::json;

use crate::flags::Flags;
use crate::folder;
use crate::listener::Listener;
use crate::scoring::{ResultFile, averaged, metrics_of};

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

pub struct Attempt<'a> {
    flags: &'a Flags,
    halt: &'a Halt,
    /// Set when another trial has made this stage give up.
    is_abandoned: &'a AtomicBool,
    slot: usize,
    tenancy: Option<Tenancy>,
    pruner: Option<Pruner>,
    /// The metrics that the study optimises.
    objectives: Vec<String>,
    /// Why the study cannot rank this machine's `--elapsed`, if it cannot.
    unfit_hardware: Option<Failure>,
    /// For a full disk.
    patience: Patience,
}

/// The command as it is recorded.
pub fn command_text(job: &Job) -> Vec<String> {
    job.command.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
}

impl<'a> Attempt<'a> {
    pub fn new(
        flags: &'a Flags,
        halt: &'a Halt,
        is_abandoned: &'a AtomicBool,
        slot: usize,
        claim: Claim,
    ) -> Self {
        let (study, tenancy) = match claim {
            Claim::Held(study, tenancy) => (Some(study), Some(tenancy)),
            Claim::Free(study) => (study, None),
            Claim::Gone => (None, None),
        };
        let study = study.as_ref().map(|study| study.lock());
        let definition = study.as_ref().map(|study| study.definition());
        let criteria = definition.iter().flat_map(|definition| definition.goal.criteria());
        let objectives = criteria.map(|criterion| criterion.metric).chain([flags.metric.clone()]).collect();
        let ranking = study.as_ref().filter(|_| flags.elapsed && tenancy.is_some());
        let checked = ranking.map(|study| study.check_hardware(&flags.machine.hardware(), &[&flags.metric]));
        Self {
            unfit_hardware: checked.and_then(Result::err).map(Failure::from),
            patience: patience_for_space(halt, flags.patience),
            flags,
            halt,
            is_abandoned,
            slot,
            tenancy,
            pruner: definition.and_then(|found| found.pruner.clone()),
            objectives,
        }
    }

    /// The line to print; `None` if the trial was handed back or taken away.
    pub fn run(mut self, Input { mut line, .. }: Input) -> Result<Option<TrialLine>, Failure> {
        let outcome = self.unfit_hardware.take().map_or_else(|| self.run_in_its_folder(&mut line), Err);
        conclude(self.tenancy, line, outcome, self.halt, self.flags.patience)
    }

    fn run_in_its_folder(&self, line: &mut TrialLine) -> Result<Option<Object>, Failure> {
        let Some(mut dir) = line.dir().map(Path::to_owned) else {
            let dir =
                tempfile::tempdir().map_err(|error| Failure::failed(format!("{error}; check TMPDIR")))?;
            return self.run_in(line, dir.path());
        };
        // The files of a recorded trial are those that earned its score, and stay as they are.
        if line.is_recorded() {
            self.job(line, &dir, 1)?;
            dir = writing(&dir, &self.patience, || folder::copy_for_rerun(&dir))?;
            line.set("dir", dir.display().to_string());
        }
        self.run_in(line, &dir)
    }

    fn job(&self, line: &TrialLine, dir: &Path, repeat: u32) -> Result<Job, Failure> {
        let placeholders = self.flags.placeholders(self.slot, repeat);
        let mut job = job_for(&self.flags.command, line, dir, &placeholders).map_err(Failure::bad_input)?;
        job.grace = self.flags.grace;
        let gpu = self.flags.gpus.iter().cycle().nth(self.slot);
        job.variables.extend(gpu.map(|gpu| ("CUDA_VISIBLE_DEVICES".to_owned(), gpu.clone())));
        Ok(job)
    }

    fn interruption(&self) -> Option<Signal> {
        let is_evicted = self.tenancy.as_ref().is_some_and(|tenancy| tenancy.eviction().is_some());
        let is_unwanted = is_evicted || self.is_abandoned.load(Ordering::Relaxed);
        self.halt.reason().map(signal_for).or(is_unwanted.then_some(Signal::SIGTERM))
    }

    /// The fields to add to the line.
    fn run_in(&self, line: &TrialLine, dir: &Path) -> Result<Option<Object>, Failure> {
        let command = command_text(&self.job(line, dir, 1)?);
        let Flags { command: template, repeats, metric, regex, result, elapsed, .. } = self.flags;
        let request = format!("{template:?} {repeats} {metric} {regex:?} {result:?} {elapsed}");
        let (number, attempt) = (line.number().unwrap_or_default(), line.attempt().unwrap_or(1));
        // A requeued trial, unlike one that was cut short, is meant to be run again.
        let is_usable = |fields: &Object| {
            line.is_resumed()
                && fields.get("hardware").is_none_or(|kind| *kind == self.flags.machine.hardware())
        };
        if let Some(fields) = folder::kept_result(dir, &request, attempt).filter(is_usable) {
            note(format!(
                "trial {number} had finished before its last attempt was cut short; using that result"
            ));
            return Ok(Some(fields));
        }
        prepare_folder(line, dir, &self.patience)?;
        let Some(_turn) = take_turn(Use::Trial, self.flags.share_host, || self.interruption().is_some())?
        else {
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
        fields.extend(object(
            json!({"command": command, "host": host::name(), "run_seconds": (seconds * 1e3).round() / 1e3}),
        ));
        fields.extend(variable("SLURM_JOB_ID").map(|job| ("slurm_job_id".to_owned(), job.into())));
        if !fields.contains_key("error") && !fields.contains_key("pruned") {
            if *elapsed || LATENCIES.iter().any(|latency| fields["metrics"].get(latency).is_some()) {
                fields.insert("hardware".to_owned(), self.flags.machine.hardware().into());
            }
            fields.extend(elapsed.then(|| ("timed".to_owned(), metric.as_str().into())));
            folder::keep_result(dir, &request, attempt, &fields);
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
            let run = self.run_once(line, dir, repeat)?;
            let (Verdict::Ended(fields), _) = &run else { return Ok(run) };
            let stderr = fields.get("stderr").and_then(|text| text.as_str()).unwrap_or_default();
            let says_so =
                ["No space left on device", "Disk quota exceeded"].iter().any(|words| stderr.contains(words));
            if fields.contains_key("pruned") || (!says_so && folder::check_room(dir).is_ok()) {
                return Ok(run);
            }
            note(format!(
                "trial {} failed for lack of space, and runs again",
                line.number().unwrap_or_default()
            ));
            self.halt.sleep(SHORTEST_TURN);
            writing(dir, &self.patience, || folder::check_room(dir))?;
            if self.interruption().is_some() {
                return Ok((Verdict::Void, run.1));
            }
        }
        self.run_once(line, dir, repeat)
    }

    fn run_once(&self, line: &TrialLine, dir: &Path, repeat: u32) -> Result<(Verdict, Duration), Failure> {
        let job = self.job(line, dir, repeat)?;
        let result_file = self.flags.result.as_ref().map(|path| {
            let named =
                job_for(std::slice::from_ref(path), line, dir, &self.flags.placeholders(self.slot, repeat));
            named
                .map(|named| named.command.into_iter().next().unwrap_or_default())
                .map_err(Failure::bad_input)
        });
        let result_file = result_file.transpose()?.map(ResultFile::before_run);
        let interruption = || {
            // The keeper needs a moment after the grace to kill what is left.
            self.interruption().inspect(|_| {
                self.tenancy.iter().for_each(|held| held.wind_down(job.grace + Duration::from_secs(1)))
            })
        };
        // Later repeats would report the same steps again.
        let pruning = self.pruner.as_ref().zip(self.tenancy.as_ref()).filter(|_| repeat == 1);
        let logs = writing(dir, &self.patience, || folder::create_logs(dir, self.flags.max_log))?;
        let mut listener = Listener::new(self.flags, logs, pruning, &interruption);
        let report = job
            .run(&mut listener)
            .map_err(|error| Failure::failed(format!("cannot start a process: {error}")))?;
        check_started(&job, &self.flags.command, &report)?;
        listener.finish();
        if let Some((pruner, _)) =
            pruning.filter(|_| report.exit == job::Exit::Code(0) && listener.printed.progress.is_empty())
        {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                note(format!(
                    "warning: the pruner saw no progress; print lines such as {}",
                    json!({"step": 1, &pruner.metric: 0.5})
                ));
            });
        }

        let failed =
            |failure, reason: &str| Verdict::Ended(failure_fields(failure, reason, &listener.stderr.text()));
        let eviction = self.tenancy.as_ref().and_then(Tenancy::eviction).filter(|_| report.was_stopped);
        let number = line.number().unwrap_or_default();
        let verdict = match (&report.exit, listener.timed_out.filter(|_| report.was_stopped), eviction) {
            (_, Some(limit), _) => failed("timeout", &format!("timed out after {limit:?}")),
            (_, _, Some(Eviction::Pruned(step))) => Verdict::Ended(object(
                json!({"pruned": true, "pruned_at": step, "metrics": listener.printed.progress}),
            )),
            (_, _, Some(Eviction::Lost)) => {
                note(format!("trial {number} was stopped: its lease was lost, or it was handed back"));
                Verdict::Void
            }
            _ if was_preempted(&report, self.halt) => Verdict::Void,
            (&job::Exit::Code(code), ..) if code == Exit::Interrupted as i32 => {
                note(format!("trial {number} is handed back, as its command exited {code}"));
                self.halt.sleep(SHORTEST_TURN.saturating_sub(report.elapsed));
                Verdict::Void
            }
            (job::Exit::Code(0), ..) => {
                match metrics_of(self.flags, &self.objectives, &listener.printed, report.elapsed, result_file)
                {
                    Ok(metrics) => Verdict::Scored(metrics),
                    Err((failure, reason)) => failed(failure, &reason),
                }
            }
            (job::Exit::Signal(_), ..) => failed("signal", &report.exit.to_string()),
            (exit, ..) => failed("exit", &exit.to_string()),
        };
        Ok((verdict, report.elapsed))
    }
}
