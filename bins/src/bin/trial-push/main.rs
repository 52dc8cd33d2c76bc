//! `trial-push`: records each trial line, and echoes it once it is durable.

mod import;
mod pusher;

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use muster::search::exit_for;
use muster::search::flags::Place;
use muster::search::stage::{Event, Stage};
use muster_cli::exit::{Exit, Failure, finish};
use muster_process::halt::Reason;

use crate::pusher::Pusher;

/// After a signal, results that the earlier stages have already finished get this long to arrive.
const LAST_RESULTS: Duration = Duration::from_millis(800);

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
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    if flags.import {
        return import::run(&flags.place);
    }
    let mut stage = Stage::<()>::start()?.reading(io::stdin());
    let mut pusher = Pusher::new(&flags.place, flags.keep_best, &stage.halt)?;
    let mut leaves_at = None;
    while !stage.is_drained() {
        stage.request_line();
        if let Some(reason) = stage.halt.reason() {
            // A line that is already here is recorded, even though nobody would read its echo.
            leaves_at.get_or_insert(
                Instant::now() + if reason == Reason::ReaderGone { LAST_RESULTS / 8 } else { LAST_RESULTS },
            );
        }
        match stage.wait(leaves_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))) {
            Some(Event::Line(input)) => pusher.push(&input)?,
            Some(Event::End(ended)) => ended?,
            Some(Event::Wake | Event::Own(())) => {}
            None => break,
        }
    }
    Ok(stage.halt.reason().map_or(Exit::Done, exit_for))
}
