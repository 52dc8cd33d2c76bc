//! Marian's `--log` and `--valid-log`: files that a run appends to, in the form that scripts for Marian read.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use muster_cli::exit::Failure;
use muster_formats::atomic::folder_of;
use muster_nmt::options::Options;
use muster_nmt::{Defect, Error, Purpose};

static GENERAL: OnceLock<Log> = OnceLock::new();
static VALIDATION: OnceLock<Log> = OnceLock::new();

struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    fn append(&self, line: &str) -> Result<(), Error> {
        (&self.file).write_all(line.as_bytes()).map_err(Error::writing(&self.path))
    }
}

/// Opens the logs that `options` name. The caller has made sure that they are none of its other files.
pub fn open(options: &Options) -> Result<(), Error> {
    for (purpose, path) in options.own_files()?.outputs {
        let log = if purpose == Purpose::Log { &GENERAL } else { &VALIDATION };
        let path = if path.as_os_str() == "-" { "/dev/stderr".into() } else { path };
        let file = std::fs::create_dir_all(folder_of(&path))
            .and_then(|()| File::options().append(true).create(true).open(&path))
            .map_err(|error| Defect::Unwritable(error).at(&path))?;
        log.get_or_init(|| Log { path, file });
    }
    Ok(())
}

fn stamped(message: impl Display) -> String {
    format!("[{}] {message}\n", jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S"))
}

/// Adds a line to `--log`.
pub fn progress(message: impl Display) -> Result<(), Error> {
    GENERAL.get().map_or(Ok(()), |log| log.append(&stamped(message)))
}

/// Adds a line to both logs.
pub fn validation(message: impl Display) -> Result<(), Error> {
    let line = stamped(format_args!("[valid] {message}"));
    let mut logs = Vec::from_iter([&GENERAL, &VALIDATION].into_iter().filter_map(OnceLock::get));
    logs.dedup_by_key(|log| log.path.clone());
    logs.into_iter().try_for_each(|log| log.append(&line))
}

/// Prints a message, and adds it to `--log`.
pub fn note(message: impl Display) {
    // It is on standard error too, and the next line of progress reports a log that cannot be written.
    let _ = progress(&message);
    muster_cli::output::note(message);
}

/// Adds to `--log` why the run ends.
pub fn failure(failure: &Failure) {
    if !failure.message.is_empty() {
        let _ = progress(format_args!("Error: {}", failure.message));
    }
}
