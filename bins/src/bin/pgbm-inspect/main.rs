//! Scores a model on a table or against another, tests a table for drift, ranks features, and writes other forms.

mod flags;
mod series;
mod unattended;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use muster::boosting::{self, failure_of, read_model};
use muster_boost::{FileError, Findings, Model};
use muster_cli::destination::Destination;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish, note};

use flags::{Flags, Importance};

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    flags.check_outputs()?;
    flags.common.start_threads(1)?;
    let model = match Model::open(&flags.model) {
        Err(FileError::OfSeries) => return series::run(flags),
        opened => {
            opened.map_err(|error| Failure::bad_input(format!("{}: {error}", flags.model.display())))?
        }
    };
    let old =
        flags.against.as_deref().map(|old| unattended::read_old(old, read_model)).transpose()?.flatten();
    // Opened first and written last, so that neither a bad path nor a bad table leaves half of them.
    let (dump, export, report) = (open(&flags.dump)?, open(&flags.export_lightgbm)?, open(&flags.report)?);
    let findings = flags.input.as_ref().map(|input| model.inspect(input, &flags.inspection(old.as_ref())));
    let findings: Findings =
        findings.transpose().map_err(|error| failure_of(&flags.model, error))?.unwrap_or_default();
    // The lines on drift say all that these notes would.
    if !flags.drift {
        boosting::report(&findings.omissions, &model.schema);
    }
    if findings.permutation.as_ref().is_some_and(|permutation| !permutation.has_target) {
        let (file, target) = (&findings.omissions.file, &model.schema.target);
        note(format!("{file} has no column {target:?}, so importance is the change in the means"));
    }

    if let Some(mut destination) = dump {
        let mut buffer = BufWriter::new(&mut destination);
        let written = model.dump(&mut buffer).and_then(|()| buffer.flush());
        drop(buffer);
        written.map_err(|error| destination.failure(error))?;
        destination.finish()?;
    }
    if let Some(destination) = export {
        write(destination, &model.to_lightgbm())?;
        note_other_columns(&model);
    }
    if let Some(destination) = report {
        let hint = "Give --input a table with the target to see scores and calibration.";
        write(destination, &model.report(&findings, hint))?;
    }

    if let Some((comparison, old)) = findings.comparison.zip(flags.against.as_ref()) {
        return unattended::judge(&comparison, old, &findings.omissions.file);
    } else if let Some(drift) = findings.drift.filter(|_| flags.drift) {
        return unattended::tell(&drift, &findings.omissions.file);
    } else if let Some(permutation) = findings.permutation {
        permutation.ranks.iter().try_for_each(emit)?;
    } else if flags.importance == Some(Importance::Split) {
        let splits = model.split_importance();
        if splits.is_count {
            note(format!(
                "{}: trees of format 1 record no gains, so importance is the number of splits; train it again for gains",
                flags.model.display()
            ));
        }
        splits.ranks.iter().try_for_each(emit)?;
    } else if flags.prints_scores() {
        findings.assessment.iter().try_for_each(emit)?;
    }
    Ok(Exit::Done)
}

fn open(path: &Option<PathBuf>) -> Result<Option<Destination<'_>>, Failure> {
    path.as_deref().map(Destination::open).transpose()
}

fn write(mut destination: Destination, text: &str) -> Result<(), Failure> {
    destination.put(text.as_bytes())?;
    destination.finish()
}

fn note_other_columns(model: &Model) {
    if let derived @ [_, ..] = &model.lightgbm_names()[model.schema.features.len()..] {
        note(format!(
            "LightGBM needs more columns after the features, as docs/inspecting.md describes: {}",
            derived.join(", ")
        ));
    }
    let names = model.schema.features.iter().zip(model.lightgbm_names());
    let renamed: Vec<_> = names.filter(|(feature, name)| feature.name != *name).collect();
    if let Some((feature, name)) = renamed.first() {
        note(format!(
            "LightGBM does not allow {} of the names, so {:?}, for one, is {name:?} there; it takes columns by position",
            renamed.len(),
            feature.name
        ));
    }
}
