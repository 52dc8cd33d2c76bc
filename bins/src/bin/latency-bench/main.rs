//! `latency-bench`: times a command, by itself or for each trial line, here or on a server.

mod flags;
mod measure;
mod remote;
mod serve;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use muster::search::command::common_variables;
use muster::search::exit_for;
use muster::search::stage::{Event, Stage};
use muster::search::streak::Streak;
use muster::search::studies::{Claim, Studies, conclude};
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::{emit, note};
use muster_process::halt::Halt;
use muster_process::job::Job;
use muster_study::{LATENCIES, TrialLine};

use crate::flags::Flags;
use crate::measure::{Bench, Measurement};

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
    match (Bench { flags, halt, tenancy: None, seconds }).measure(job)? {
        Measurement::Timed(summary) => emit(&summary).map(|()| Exit::Done),
        Measurement::Failed { reason, stderr } => {
            Err(Failure::failed(format!("{reason}\n{stderr}").trim_end()))
        }
        Measurement::Void => Ok(Exit::Interrupted),
    }
}

fn filter(flags: &Flags, mut stage: Stage<()>) -> Result<Exit, Failure> {
    let (mut studies, mut streak) =
        (Studies::new(flags.place.store.clone()), Streak::new(flags.max_failures));
    while !stage.is_drained() && stage.halt.reason().is_none() {
        stage.request_line();
        match stage.wait(Duration::MAX) {
            Some(Event::Line(input)) if input.line.has_ended() => emit(&input.line)?,
            Some(Event::Line(input)) => {
                if let Some(line) = time_trial(flags, &stage.halt, studies.claim(&input.line), input.line)? {
                    emit(&line)?;
                    streak.count(&line)?;
                    line.error().inspect(|error| {
                        note(format!("trial {} failed: {error}", line.number().unwrap_or_default()))
                    });
                }
            }
            Some(Event::End(ended)) => ended?,
            Some(Event::Wake | Event::Own(())) | None => {}
        }
    }
    Ok(Exit::Done)
}

/// The line with its latency or its error; `None` if the trial was handed back or taken away.
fn time_trial(
    flags: &Flags,
    halt: &Halt,
    claim: Claim,
    line: TrialLine,
) -> Result<Option<TrialLine>, Failure> {
    let (study, tenancy) = match claim {
        Claim::Held(study, tenancy) => (Some(study), Some(tenancy)),
        Claim::Free(study) => (study, None),
        Claim::Gone => return Ok(None),
    };
    let seconds = study.as_ref().and_then(|study| study.lock().definition().benchmark_seconds());
    let ranking = study.filter(|_| tenancy.is_some());
    let checked =
        ranking.map_or(Ok(()), |study| study.lock().check_hardware(&flags.machine.hardware(), &LATENCIES));
    let bench = Bench { flags, halt, tenancy: tenancy.as_ref(), seconds };
    let fields = checked.map_err(Failure::from).and_then(|()| bench.measure_trial(&line));
    conclude(tenancy, line, fields, halt, flags.patience)
}
