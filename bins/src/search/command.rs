//! A user's command, made ready for one trial line: its arguments, its environment and its turn on the host.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use muster_formats::jsonl::Object;
use muster_process::Signal;
use muster_process::halt::{Halt, Reason};
use muster_process::host::{self, Turn, Use};
use muster_process::job::{Exit, Job, Report};
use muster_process::template::Values;
use muster_study::store::Address;
use muster_study::{Error, Patience, TrialLine, persist};

use super::flags::variable;
use muster_cli::exit::Failure;
use muster_cli::output::note;

/// The file in a trial's folder that `{params}` names.
const PARAMS_FILE: &str = "params.json";
/// How much of a failed command's standard error goes into its trial line.
pub const STDERR_KEPT: usize = 2000;
/// Slurm signals a job's processes one by one, so a command may die this long before its stage hears.
const SIGNAL_SPREAD: Duration = Duration::from_millis(300);

/// Runs `write` on `path`, and again while the disk is full and `patience` lasts.
pub fn writing<T>(
    path: &Path,
    patience: &Patience,
    mut write: impl FnMut() -> io::Result<T>,
) -> Result<T, Failure> {
    Ok(persist(Some(patience), || write().map_err(Error::at_path(path)))?)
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
) -> Result<Job, String> {
    let paths = [("dir", dir.to_owned()), ("params", dir.join(PARAMS_FILE))];
    let mut builtins: Vec<(&str, String)> =
        paths.map(|(name, path)| (name, path.display().to_string())).into();
    builtins.extend(line.number().map(|number| ("trial", number.to_string())));
    builtins.extend(line.attempt().map(|attempt| ("attempt", attempt.to_string())));
    builtins.extend_from_slice(more);
    let params = &line.params_as_typed();
    let command = Values { params, inactive: &line.inactive(), builtins: &builtins }.expand(command)?;

    let mut variables = common_variables();
    variables
        .extend(builtins.into_iter().map(|(name, value)| (format!("MUSTER_{}", name.to_uppercase()), value)));
    variables.extend(muster_process::parameter_variables(params));
    Ok(Job { command, variables, ..Job::default() })
}

/// What every command's environment is given. Its output is stored, so it never sees the store's password.
pub fn common_variables() -> Vec<(String, String)> {
    let store =
        variable("MUSTER_STORE").and_then(|store| Address::parse(&store).ok()).filter(Address::has_secret);
    let store = store.map(|address| ("MUSTER_STORE".to_owned(), address.to_string()));
    store.into_iter().chain([(host::HELD_VARIABLE.to_owned(), "1".to_owned())]).collect()
}

/// The signal that passes a halt on to a command. SIGUSR1 stays itself, since trainers save on it.
pub fn signal_for(reason: Reason) -> Signal {
    if reason == Reason::Signal(Signal::SIGUSR1) { Signal::SIGUSR1 } else { Signal::SIGTERM }
}

/// Whether a command ended because it or this node was being stopped, which says nothing about its trial.
pub fn was_preempted(report: &Report, halt: &Halt) -> bool {
    match report.exit {
        _ if report.was_stopped => true,
        Exit::Code(0) => false,
        // Shells report a child's death by signal N as 128 + N.
        Exit::Signal(_) | Exit::Code(129..) => report.was_signalled || halt.sleep(SIGNAL_SPREAD).is_some(),
        _ => report.was_signalled || halt.reason().is_some(),
    }
}

/// The fields that mark a trial as failed: `failure` is one word, and the error ends with the command's last words.
pub fn failure_fields(failure: &str, reason: &str, stderr: &str) -> Object {
    // mpirun follows a rank's own message with advice of its own, between rules.
    let mut is_between_rules = false;
    let own_lines = stderr.lines().map(str::trim).filter(|line| {
        is_between_rules ^= line.len() > 60 && line.bytes().all(|byte| byte == b'-');
        !is_between_rules && line.contains(char::is_alphanumeric) && !is_launchers_log(line)
    });
    let last_words = own_lines.last();
    let error = last_words.map_or_else(|| reason.to_owned(), |words| format!("{reason}: {words}"));
    let fields = [("error", error.as_str()), ("failure", failure), ("stderr", stderr)];
    fields
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| (name.to_owned(), text.into()))
        .collect()
}

/// While it aborts a job, Open MPI sometimes logs troubles of its own, after its host and process id.
fn is_launchers_log(line: &str) -> bool {
    const MARKS: [&str; 4] =
        ["ORTE_ERROR_LOG", "PMIX ERROR", "sent help message", "orte_base_help_aggregate"];
    line.starts_with('[') && MARKS.iter().any(|mark| line.contains(mark))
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
        return Ok(Some(Turn::unguarded()));
    }
    let (started, mut has_said) = (std::time::Instant::now(), false);
    let keeps_waiting = || {
        if started.elapsed().as_secs() >= 60 && !std::mem::replace(&mut has_said, true) {
            note(format!(
                "still waiting, since a benchmark needs {} to itself; --share-host lifts that",
                host::name()
            ));
        }
        !should_stop()
    };
    Turn::take(purpose, keeps_waiting)
        .map_err(|error| Failure::failed(format!("cannot lock this host: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launchers_own_log_does_not_hide_a_ranks_last_words() {
        let stderr =
            "fit: no such column\n[vm:02751] [[26177,0],0] ORTE_ERROR_LOG: Out of resource at line 501\n";
        assert_eq!(failure_fields("exit", "exit 2", stderr)["error"], "exit 2: fit: no such column");
    }
}
