//! `trial-push`: records each trial line, and echoes it once it is durable.

mod import;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Parser;
use muster::search::cures::{cured, explain};
use muster::search::failures::FailureLimit;
use muster::search::flags::Place;
use muster::search::stage::{Input, Stage, bad_line};
use muster::search::{exit_for, studies};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish, note};
use muster_process::halt::{self, Halt, Reason};
use muster_study::{Error, Patience};

/// After a signal, results that the earlier stages have already finished get this long to arrive.
const LAST_RESULTS: Duration = Duration::from_millis(800);
/// So many results in a row without the objective's metric mean that config and command disagree.
const MAX_INCOMPLETE: u32 = 5;
/// How long a full disk is waited out once the earlier stages have ended.
const LAST_WAIT_FOR_SPACE: Duration = Duration::from_secs(10);

/// Records each trial line on standard input, and prints it again once the store has it for good.
///
/// The first result for a trial wins. A line names its own store and study; the flags are for those that do not.
/// While the store fails, a result is kept on this machine, and the next tpe-suggest there records it.
#[derive(Debug, Parser)]
#[command(name = "trial-push", version)]
#[command(
    after_help = "Example:\n  tpe-suggest --config study.json | trial-run -- ./train --lr {lr} | trial-push"
)]
struct Flags {
    #[command(flatten)]
    place: Place,

    /// Add finished trials from elsewhere: {"params":…,"metrics":…} lines, or a CSV export of Optuna, POT or ours
    #[arg(long)]
    import: bool,

    /// After each result, delete the folders of all finished trials but the best N
    #[arg(long, value_name = "N", conflicts_with = "import")]
    keep_best: Option<usize>,

    /// After each result, say on standard error which trial is the best so far
    #[arg(long, conflicts_with = "import")]
    progress: bool,
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

/// The stages before this one decide how long an outage is worth sitting out.
fn patience(halt: Halt) -> Patience {
    Arc::new(move |error, lasted| {
        let may_clear = error.is_lack_of_space() && lasted < LAST_WAIT_FOR_SPACE;
        let goes_on = (halt::has_upstream() || may_clear) && halt.reason().is_none();
        if goes_on && lasted.is_zero() {
            note(explain(error));
        }
        goes_on
    })
}

fn run(Flags { place, import, keep_best, progress }: &Flags) -> Result<Exit, Failure> {
    let config = place.load_config()?;
    if *import {
        return import::run(&mut place.open(&config)?);
    }
    let mut stage = Stage::<()>::start()?.reading(io::stdin());
    let patience = patience(stage.halt.clone());
    let mut studies = studies(place.store.clone());
    let mut incomplete = FailureLimit::new(MAX_INCOMPLETE);
    let mut push = |Input { position, line }| {
        let refusal = |error| match error {
            Error::Undelivered { .. } => cured(error),
            _ => bad_line(position, explain(&error)),
        };
        let named = studies.address_of(&line).map_err(refusal)?.filter(|_| place.store.is_none());
        let address = named.map_or_else(|| place.address(&config), Ok)?;
        let tag = line
            .text("study")
            .filter(|_| place.study.is_none())
            .map_or_else(|| place.tag(&config), str::to_owned);
        let (study, recorded) = studies.push(address, &tag, &line, &patience).map_err(refusal)?;
        let Some(recorded) = recorded else {
            note(format!("trial {} already has a result, which stands", line.number().unwrap_or_default()));
            return Ok(());
        };
        let echoed = emit(&recorded);
        if *progress {
            note(format!(
                "trial {} has ended; {}",
                line.number().unwrap_or_default(),
                study.lock().progress()
            ));
        }
        if let Some(Err(error)) = keep_best.map(|count| study.lock().keep_best_folders(count)) {
            note(format!("warning: a trial's folder was not deleted: {error}"));
        }
        if echoed.is_err() || line.has_ended() { echoed } else { incomplete.count(&recorded) }
    };
    let mut leaves_at = None;
    while !stage.is_drained() {
        if let Some(reason) = stage.halt.reason() {
            // A line that is already here is recorded, even though nobody would read its echo.
            let grace = if reason == Reason::ReaderGone { LAST_RESULTS / 8 } else { LAST_RESULTS };
            leaves_at.get_or_insert(Instant::now() + grace);
        }
        let left = || leaves_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
        match stage.next_line(left())? {
            Some(input) => push(input)?,
            None if left().is_zero() => break,
            None => {}
        }
    }
    Ok(stage.halt.reason().map_or(Exit::Done, exit_for))
}
