//! `trial-run`: runs a command for each trial line, and adds its metrics.

mod flags;
mod folder;
mod runner;

use std::io;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use muster::search::command::job_for;
use muster::search::failures::FailureLimit;
use muster::search::stage::{Event, Input, Stage, bad_line};
use muster::search::{exit_for, studies};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish};
use muster_study::TrialLine;

use crate::flags::Flags;
use crate::runner::{Runner, command_text};

/// What a slot's thread sends when its attempt has ended.
struct Finished {
    slot: usize,
    line: Result<Option<TrialLine>, Failure>,
}

fn main() -> ExitCode {
    if muster_process::keeper::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    let mut stage = Stage::<Finished>::start()?.reading(io::stdin());
    let halt = stage.halt.clone();
    let mut studies = studies(None);
    let mut failures = FailureLimit::new(flags.max_failures);
    let mut free_slots: Vec<usize> = (0..flags.slots()).rev().collect();
    let mut failure = None;
    let is_abandoned = AtomicBool::new(false);

    thread::scope(|scope| {
        loop {
            let takes_lines = failure.is_none() && halt.reason().is_none() && !stage.is_drained();
            if !takes_lines && free_slots.len() == flags.slots() {
                break;
            }
            if takes_lines && !free_slots.is_empty() {
                stage.request_line();
            }
            let step = match stage.wait(Duration::MAX) {
                Some(Event::Line(_)) if !takes_lines => Ok(()),
                Some(Event::Line(Input { line, .. })) if line.has_ended() || line.is_uploaded() => {
                    emit(&line)
                }
                Some(Event::Line(input)) if flags.dry_run => print_command(flags, input),
                Some(Event::Line(input)) => check(&input).map(|()| {
                    if let Some(attempt) = studies.attempt(&input.line)
                        && let Some(slot) = free_slots.pop()
                    {
                        let runner =
                            Runner { flags, halt: &halt, is_abandoned: &is_abandoned, slot, attempt };
                        let sender = stage.sender();
                        scope.spawn(move || {
                            sender.send(Event::Own(Finished { slot, line: runner.run(input.line) }))
                        });
                    }
                }),
                // Trials that are under way still deserve their results.
                Some(Event::End(ended)) => {
                    failure = failure.take().or(ended.err());
                    Ok(())
                }
                Some(Event::Own(Finished { slot, line })) => {
                    free_slots.push(slot);
                    line.and_then(|line| {
                        line.map_or(Ok(()), |line| emit(&line).and_then(|()| failures.count(&line)))
                    })
                }
                Some(Event::Wake) | None => Ok(()),
            };
            if let Err(fault) = step {
                is_abandoned.store(true, Ordering::Relaxed);
                failure.get_or_insert(fault);
            }
        }
    });
    failure.map_or_else(|| Ok(halt.reason().map_or(Exit::Done, exit_for)), Err)
}

fn check(Input { position, line }: &Input) -> Result<(), Failure> {
    line.params().map(drop).ok_or_else(|| {
        bad_line(*position, "there are no \"params\"; give trial lines, as tpe-suggest prints")
    })
}

fn print_command(flags: &Flags, input: Input) -> Result<(), Failure> {
    check(&input)?;
    let mut line = input.line;
    let job = job_for(&flags.command, &line, line.dir().unwrap_or("DIR".as_ref()), &flags.placeholders(0, 1));
    line.set("command", command_text(&job?));
    emit(&line)
}
