//! `trial-run`: runs a command for each trial line, and adds its metrics.

mod attempt;
mod flags;
mod folder;
mod listener;
mod scoring;

use std::io;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use muster::search::command::job_for;
use muster::search::exit_for;
use muster::search::stage::{Event, Input, Stage, bad_line};
use muster::search::streak::Streak;
use muster::search::studies::{Claim, Studies};
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::{emit, note};
use muster_study::TrialLine;

use crate::attempt::{Attempt, command_text};
use crate::flags::Flags;

/// A slot, and the line that its attempt produced, if any.
type Finished = (usize, Result<Option<TrialLine>, Failure>);

fn main() -> ExitCode {
    if muster_process::keeper::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    let mut stage = Stage::<Finished>::start()?.reading(io::stdin());
    let halt = stage.halt.clone();
    let (mut studies, mut streak) = (Studies::new(None), Streak::new(flags.max_failures));
    let mut free_slots: Vec<usize> = (0..flags.slots()).rev().collect();
    let (mut failure, is_abandoned) = (None, AtomicBool::new(false));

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
                    let claim = studies.claim(&input.line);
                    if !matches!(claim, Claim::Gone)
                        && let Some(slot) = free_slots.pop()
                    {
                        let attempt = Attempt::new(flags, &halt, &is_abandoned, slot, claim);
                        let finished = stage.sender();
                        scope.spawn(move || finished.send(Event::Own((slot, attempt.run(input)))));
                    }
                }),
                // Trials that are under way still deserve their results.
                Some(Event::End(ended)) => {
                    failure = failure.take().or(ended.err());
                    Ok(())
                }
                Some(Event::Own((slot, outcome))) => {
                    free_slots.push(slot);
                    outcome.and_then(|line| line.map_or(Ok(()), |line| pass_on(&line, &mut streak)))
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

fn pass_on(line: &TrialLine, streak: &mut Streak) -> Result<(), Failure> {
    emit(line)?;
    streak.count(line)?;
    if let Some(error) = line.error() {
        note(format!("trial {} failed: {error}", line.number().unwrap_or_default()));
    }
    Ok(())
}

fn print_command(flags: &Flags, input: Input) -> Result<(), Failure> {
    check(&input)?;
    let mut line = input.line;
    let job = job_for(&flags.command, &line, line.dir().unwrap_or("DIR".as_ref()), &flags.placeholders(0, 1));
    line.set("command", command_text(&job.map_err(Failure::bad_input)?));
    emit(&line)
}
