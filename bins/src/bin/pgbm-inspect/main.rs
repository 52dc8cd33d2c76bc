//! Scores a model on a table, ranks its features, and writes it in other forms.

mod findings;
mod flags;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use muster::boosting::read_model;
use muster_boost::Model;
use muster_boost::inspect::{self, Report, SplitImportance};
use muster_cli::destination::Destination;
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::{emit, note};

use findings::Findings;
use flags::{Flags, Importance};

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    flags.check_outputs()?;
    flags.common.start_threads(1)?;
    let model = read_model(&flags.model)?;
    // Opened first and written last, so that neither a bad path nor a bad table leaves half of them.
    let (dump, export, report) = (open(&flags.dump)?, open(&flags.export_lightgbm)?, open(&flags.report)?);
    let findings = flags.input.as_ref().map(|input| Findings::of(input, &model, flags));
    let Findings { file, assessment, permutation } = findings.transpose()?.unwrap_or_default();

    if let Some(mut destination) = dump {
        let mut buffer = BufWriter::new(&mut destination);
        let written = inspect::dump(&model, &mut buffer).and_then(|()| buffer.flush());
        drop(buffer);
        written.map_err(|error| destination.failure(error))?;
        destination.finish()?;
    }
    if let Some(destination) = export {
        write(destination, &inspect::lightgbm(&model))?;
        note_renamed_features(&model);
    }
    if let Some(destination) = report {
        let assessment = assessment.as_ref().map(|assessment| (&*file, assessment));
        write(destination, &Report { model: &model, assessment, permutation: permutation.as_ref() }.html())?;
    }

    if let Some(permutation) = permutation {
        permutation.ranks.iter().try_for_each(emit)?;
    } else if flags.importance == Some(Importance::Split) {
        let splits = SplitImportance::of(&model);
        if splits.is_count {
            note(format!(
                "{}: trees of format 1 record no gains, so importance is the number of splits; train it again for gains",
                flags.model.display()
            ));
        }
        splits.ranks.iter().try_for_each(emit)?;
    } else if flags.prints_scores() {
        assessment.iter().try_for_each(emit)?;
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

fn note_renamed_features(model: &Model) {
    let names = model.schema.features.iter().zip(inspect::lightgbm_names(model));
    let renamed: Vec<_> = names.filter(|(feature, name)| feature.name != *name).collect();
    if let Some((feature, name)) = renamed.first() {
        note(format!(
            "LightGBM does not allow {} of the names, so {:?}, for one, is {name:?} there; it takes columns by position",
            renamed.len(),
            feature.name
        ));
    }
}
