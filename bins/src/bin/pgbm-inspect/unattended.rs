//! The lines and exit codes of the gate and of drift.

use std::io::ErrorKind;
use std::path::Path;

use muster_boost::{Comparison, Drift, Verdict};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_formats::atomic::folder_of;
use muster_formats::spelling::excerpt;

/// The most features that are named on standard error.
const NAMED_FEATURES: usize = 5;

/// `None` if there is no model yet. A missing folder or a dangling link is likelier a slip or a lost mount.
pub fn read_old<M>(path: &Path, read: fn(&Path) -> Result<M, Failure>) -> Result<Option<M>, Failure> {
    let is_absent = path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    (!(is_absent && folder_of(path).is_dir())).then(|| read(path)).transpose()
}

pub fn judge(comparison: &Comparison, old: &Path, table: &str) -> Result<Exit, Failure> {
    keeping_the_verdict(emit(comparison))?;
    let cure = match comparison.verdict {
        Verdict::Passed => return Ok(Exit::Done),
        Verdict::NoOldModel => {
            note(format!("{}: {comparison}", old.display()));
            return Ok(Exit::Done);
        }
        Verdict::Worse => "check the table that it was trained on",
        Verdict::TooFewRows => "give more rows with a target",
        Verdict::SeenRows => "keep them out of the training table",
    };
    Err(Failure::new(Exit::TargetMissed, format!("{table}: {comparison}; {cure}")))
}

pub fn tell(drift: &Drift, table: &str) -> Result<Exit, Failure> {
    keeping_the_verdict(drift.features.iter().try_for_each(emit))?;
    let mut drifted = Vec::from_iter(drift.features.iter().filter(|feature| feature.drifted));
    drifted.sort_by(|one, other| other.importance.total_cmp(&one.importance));
    for feature in drifted.iter().take(NAMED_FEATURES) {
        let weight = if drift.is_harmful { "" } else { ", but hardly matters to the model" };
        note(format!(
            "{table}: column {:?} has drifted{weight}: {}",
            excerpt(&feature.feature),
            feature.reason
        ));
    }
    if drifted.len() > NAMED_FEATURES {
        note(format!("{table}: {} more columns have drifted", drifted.len() - NAMED_FEATURES));
    }
    Ok(if drift.is_harmful { Exit::TargetMissed } else { Exit::Done })
}

/// A reader that has left, as `head` does, must not turn a failure into exit 0.
fn keeping_the_verdict(printed: Result<(), Failure>) -> Result<(), Failure> {
    printed.or_else(|failure| if failure.exit == Exit::Done { Ok(()) } else { Err(failure) })
}
