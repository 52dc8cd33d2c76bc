//! Forecasts each series of a history, and their sums.

mod flags;
mod lines;

use std::process::ExitCode;

use muster::boosting::spare_folder;
use muster::forecasting::{failure, read_forecaster};
use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{finish, note};
use muster_formats::paths::{collide, is_standard_output, name_of};

use flags::Flags;
use lines::Lines;

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    check_outputs(flags)?;
    flags.common.start_threads(1)?;
    let forecaster = read_forecaster(&flags.model)?;
    // Opened first and written last, so that neither a bad path nor a bad table leaves half of them.
    let (mut output, report) =
        (Destination::open(&flags.output)?, flags.report.as_deref().map(Destination::open).transpose()?);
    let outlook = forecaster
        .forecast(&flags.history, flags.future.as_ref().map(Into::into), flags.question())
        .map_err(failure)?;
    let lines = Lines::new(flags, &outlook)?;
    if let count @ 1.. = outlook.ended_series() {
        note(format!(
            "{}: {count} series have had no value for over a horizon; each is forecast as if it went on",
            name_of(&flags.history)
        ));
    }
    if let Some(mut report) = report {
        report.put(outlook.report().as_bytes())?;
        report.finish()?;
    }
    lines.write(|text| output.put(text))?;
    output.finish()?;
    Ok(Exit::Done)
}

/// Refuses outputs that would be mixed with each other, or replace an input.
fn check_outputs(flags: &Flags) -> Result<(), Failure> {
    let tables = || flags.future.iter().chain([&flags.history]);
    for (flag, path) in [("--output", Some(&flags.output)), ("--report", flags.report.as_ref())] {
        let Some(path) = path else { continue };
        spare_inputs(flag, path, tables().chain([&flags.model]))?;
        tables().try_for_each(|table| spare_folder(flag, path, table))?;
    }
    let is_shared = |report: &&std::path::PathBuf| {
        collide(report, &flags.output) || is_standard_output(report) && is_standard_output(&flags.output)
    };
    flags.report.iter().find(is_shared).map_or(Ok(()), |report| {
        Err(Failure::bad_input(format!(
            "{}: the forecasts go there too; give --report a file of its own",
            report.display()
        )))
    })
}
