//! Data goes to standard output, and messages to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use muster_formats::jsonl;
use serde::Serialize;

use crate::exit::{Exit, Failure};

/// Prints one JSON line and flushes it.
pub fn emit(value: &impl Serialize) -> Result<(), Failure> {
    jsonl::write_line(io::stdout().lock(), value).map_err(Failure::from_output)
}

/// Prints a message under the tool's name.
pub fn note(message: impl Display) {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let line = format!("{}: {message}\n", program.file_name().unwrap_or_default().display());
    // One write keeps the stages of a pipeline from mixing their lines; a closed stderr must not end a run.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Turns a tool's outcome into its message and exit code.
pub fn finish(outcome: Result<Exit, Failure>) -> ExitCode {
    let exit = outcome.unwrap_or_else(|failure| {
        if !failure.message.is_empty() {
            note(&failure.message);
        }
        failure.exit
    });
    ExitCode::from(exit as u8)
}
