//! A user's command, made ready for one trial line: its arguments, its environment and its turn on the host.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_formats::jsonl::Object;
use muster_process::halt::Halt;
use muster_process::host::{self, Turn, Use};
use muster_process::{Exit, Job, Report, Signal, Values};
use muster_study::store::Address;
use muster_study::{Attempt, Error, Patience, TrialLine, persist};

use super::cures::cured;
use super::{patience, variable};

/// The file in a trial's folder that `{params}` names.
const PARAMS_FILE: &str = "params.json";
/// The exit status with which a command hands its trial back.
pub const HANDS_BACK: Exit = Exit::Code(muster_cli::exit::Exit::Interrupted as i32);

/// Runs `write` on `path`, and again while the disk is full and `patience` lasts.
pub fn writing<T>(
    path: &Path,
    patience: &Patience,
    mut write: impl FnMut() -> io::Result<T>,
) -> Result<T, Failure> {
    persist(Some(patience), || write().map_err(Error::at_path(path))).map_err(cured)
}

/// Makes the trial's folder, with its parameters in it.
pub fn prepare_folder(line: &TrialLine, dir: &Path, patience: &Patience) -> Result<(), Failure> {
    let text = format!("{}\n", serde_json::Value::from(line.params().cloned().unwrap_or_default()));
    let path = dir.join(PARAMS_FILE);
    // An earlier attempt may still be reading the file.
    if fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    writing(&path, patience, || fs::create_dir_all(dir).and_then(|()| fs::write(&path, &text)))
}

/// The job for a line whose folder is `dir`. `more` are further `{name}`s, which are also `MUSTER_NAME`.
pub fn job_for(
    command: &[OsString],
    line: &TrialLine,
    dir: &Path,
    more: &[(&'static str, String)],
) -> Result<Job, Failure> {
    let paths = [("dir", dir.to_owned()), ("params", dir.join(PARAMS_FILE))];
    let mut builtins: Vec<(&str, String)> =
        paths.map(|(name, path)| (name, path.display().to_string())).into();
    builtins.extend(line.number().map(|number| ("trial", number.to_string())));
    builtins.extend(line.attempt().map(|attempt| ("attempt", attempt.to_string())));
    builtins.extend_from_slice(more);
    let params = &line.params_as_typed();
    let mut job = Values { params, inactive: &line.inactive(), builtins: &builtins }.job(command)?;
    job.variables.extend(common_variables());
    Ok(job)
}

/// What every command's environment is given. Its output is stored, so it never sees the store's password.
pub fn common_variables() -> Vec<(String, String)> {
    let store =
        variable("MUSTER_STORE").and_then(|store| Address::parse(&store).ok()).filter(Address::has_secret);
    let store = store.map(|address| ("MUSTER_STORE".to_owned(), address.to_string()));
    store.into_iter().chain([(host::HELD_VARIABLE.to_owned(), "1".to_owned())]).collect()
}

/// The signal to stop a command with, if the stage is halted or the trial is taken away.
pub fn interruption(halt: &Halt, attempt: &Attempt) -> Option<Signal> {
    halt.signal().or(attempt.stop_reason().map(|_| Signal::SIGTERM))
}

/// The fields that mark a trial as failed: `failure` is one word, and the error ends with the last words of the `run`.
pub fn failure_fields(failure: &str, reason: impl Display, run: Option<&Report>) -> Object {
    let words = run.and_then(Report::last_words).map(|words| format!(": {words}")).unwrap_or_default();
    let stderr = run.map(|run| run.stderr.clone()).filter(|stderr| !stderr.is_empty());
    let fields = [
        ("error", Some(format!("{reason}{words}"))),
        ("failure", Some(failure.to_owned())),
        ("stderr", stderr),
    ];
    fields.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?.into()))).collect()
}

/// Ends a stage's work on `line`, which gave these fields, or none if it was interrupted. Returns the line to print.
pub fn conclude(
    attempt: Attempt,
    line: TrialLine,
    fields: Result<Option<Object>, Failure>,
    halt: &Halt,
    limit: Duration,
) -> Result<Option<TrialLine>, Failure> {
    let made = fields.as_ref().ok().cloned().flatten().map(|fields| line.with(fields));
    // A stage that is ending takes its pipeline with it, and the lease then runs out by itself.
    let made = attempt.end(made, &patience(halt, if fields.is_ok() { limit } else { Duration::ZERO }));
    fields.and(made.map_err(cured)).or_else(|failure| halt.reason().map_or(Err(failure), |_| Ok(None)))
}

/// The error that stops the stage, if the job's program could not be started and no other trial's could either.
pub fn check_started(job: &Job, template: &[OsString], report: &Report) -> Result<(), Failure> {
    let (Exit::NotStarted(reason), Some(written)) = (&report.exit, template.first()) else { return Ok(()) };
    let cure = if written.as_encoded_bytes().contains(&b' ') {
        "no shell is used, so give each argument by itself, or start with sh -c"
    } else if job.command.first() == Some(written) {
        "check its name and PATH"
    } else {
        // The trial's parameters or folder chose the program.
        return Ok(());
    };
    Err(Failure::bad_input(format!("cannot run {written:?}: {reason}; {cure}")))
}

/// Waits for a turn on this host, and says so if that takes a while; `None` if `should_stop` came first.
pub fn take_turn(
    purpose: Use,
    shares_host: bool,
    should_stop: impl Fn() -> bool,
) -> Result<Option<Turn>, Failure> {
    if shares_host {
        return Ok(Some(Turn::default()));
    }
    let (started, mut has_said) = (std::time::Instant::now(), false);
    let keeps_waiting = || {
        if started.elapsed().as_secs() >= 60 && !std::mem::replace(&mut has_said, true) {
            let host = host::name();
            note(format!("still waiting, since a benchmark needs {host} to itself; --share-host lifts that"));
        }
        !should_stop()
    };
    Ok(Turn::take(purpose, keeps_waiting)?)
}
