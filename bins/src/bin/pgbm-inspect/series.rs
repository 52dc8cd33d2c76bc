//! A model of series: its score on a table, and the gate.

use std::path::Path;

use muster::forecasting::{failure, read_forecaster};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_formats::paths::{is_stream, name_of};
use serde_json::json;

use crate::flags::Flags;
use crate::unattended;

pub fn run(flags: &Flags) -> Result<Exit, Failure> {
    if let Some(flag) = flags.only_for_rows() {
        let cure = "it takes --input and --against, and pgbm-forecast has --report and --explain";
        return Err(Failure::bad_input(format!(
            "{}: {flag} is not for a model of series; {cure}",
            flags.model.display()
        )));
    }
    let (model, table) =
        (read_forecaster(&flags.model)?, flags.input.as_deref().expect("nothing else is left to do"));
    let old =
        flags.against.as_deref().map(|old| unattended::read_old(old, read_forecaster)).transpose()?.flatten();
    let copy =
        (old.is_some() && (table == Path::new("-") || is_stream(table))).then(|| copy_of(table)).transpose();
    let copy = copy.map_err(|error| {
        Failure::failed(format!("{}: cannot keep it for both models: {error}", name_of(table)))
    })?;
    let input = || copy.as_ref().map_or(table, |copy| copy.path()).into();
    let trial = model
        .try_on(input, old.as_ref(), flags.tolerance, flags.common.reading(), flags.common.simd())
        .map_err(failure)?;
    if trial.was_seen {
        note(format!(
            "{}: training has seen its latest times, which flatters the score; give later rows too",
            name_of(table)
        ));
    }
    match &flags.against {
        Some(old) => unattended::judge(&trial.comparison, old, &name_of(table)),
        None => {
            emit(&json!({"rows": trial.comparison.rows, "crps": trial.comparison.new})).map(|()| Exit::Done)
        }
    }
}

/// A pipe as a file, which each model can read in its own way.
fn copy_of(pipe: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let mut copy = tempfile::NamedTempFile::new()?;
    std::io::copy(
        &mut std::fs::File::open(if pipe == Path::new("-") { Path::new("/dev/stdin") } else { pipe })?,
        &mut copy,
    )?;
    Ok(copy)
}
