//! `latency-bench`: times a command, by itself or for each trial line, here or on a server.

mod flags;
mod measure;
mod remote;
mod serve;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use muster::search::command::{common_variables, conclude};
use muster::search::cures::cured;
use muster::search::failures::FailureLimit;
use muster::search::stage::{Input, Stage};
use muster::search::{exit_for, studies};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish};
use muster_process::Job;
use muster_process::halt::Halt;
use muster_study::{Attempt, Definition, LATENCIES};

use crate::flags::Flags;
use crate::measure::{Bench, Outcome};

fn main() -> ExitCode {
    if muster_process::keeper::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    let stage = Stage::<()>::start()?;
    let halt = stage.halt.clone();
    let outcome = if flags.once {
        once(flags, &halt)
    } else if flags.serve {
        serve::run(flags, stage)
    } else if flags.remote {
        remote::run(flags, stage.reading(io::stdin()))
    } else {
        filter(flags, stage.reading(io::stdin()))
    };
    outcome.map(|exit| halt.reason().map_or(exit, exit_for))
}

fn once(flags: &Flags, halt: &Halt) -> Result<Exit, Failure> {
    let job = Job { command: flags.command.clone(), variables: common_variables(), ..Job::default() };
    let seconds = flags.place.load_config()?.benchmark_seconds();
    match (Bench { flags, halt, attempt: &Attempt::default(), seconds }).measure(job)? {
        Outcome::Timed(summary) => emit(&summary).map(|()| Exit::Done),
        Outcome::Failed { reason, report } => {
            Err(Failure::failed(format!("{reason}\n{}", report.stderr).trim_end()))
        }
        Outcome::Void => Ok(Exit::Interrupted),
    }
}

fn filter(flags: &Flags, mut stage: Stage) -> Result<Exit, Failure> {
    let mut studies = studies(flags.place.store.clone());
    let mut failures = FailureLimit::new(flags.max_failures);
    while !stage.is_drained() && stage.halt.reason().is_none() {
        let Some(Input { line, .. }) = stage.next_line(Duration::MAX)? else { continue };
        if line.has_ended() {
            emit(&line)?;
        } else if let Some(attempt) = studies.attempt(&line) {
            let seconds = attempt.definition.as_ref().and_then(Definition::benchmark_seconds);
            let bench = Bench { flags, halt: &stage.halt, attempt: &attempt, seconds };
            let checked = attempt.check_hardware(&flags.machine.hardware(), &LATENCIES).map_err(cured);
            let fields = checked.and_then(|()| bench.measure_trial(&line));
            if let Some(line) = conclude(attempt, line, fields, &stage.halt, flags.patience)? {
                emit(&line)?;
                failures.count(&line)?;
            }
        }
    }
    Ok(Exit::Done)
}
