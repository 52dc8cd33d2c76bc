//! What `trial-run` keeps in a trial's folder: each run's two logs, and the result of one that succeeded.
//!
//! The first run has `stdout.log` and `stderr.log`; a retry or a repeat has `stdout.2.log` and so on, so
//! that no two processes ever write to one file.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use muster::exit::Failure;
use muster_formats::jsonl::Object;
use muster_process::capture::CappedLog;
use serde::{Deserialize, Serialize};

const RECEIPT: &str = "trial-run.json";

/// Creates the next run's standard output and standard error.
pub fn create_logs(dir: &Path, limit: usize) -> Result<[CappedLog; 2], Failure> {
    let mut run = 1;
    loop {
        let path = |stream: &str| {
            dir.join(if run == 1 { format!("{stream}.log") } else { format!("{stream}.{run}.log") })
        };
        match File::create_new(path("stdout")).and_then(|stdout| Ok([stdout, File::create(path("stderr"))?]))
        {
            Ok(files) => return Ok(files.map(|file| CappedLog::new(file, limit))),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => run += 1,
            Err(error) => {
                return Err(Failure::failed(format!(
                    "{}: {error}; check the folder's permissions and free space",
                    dir.display()
                )));
            }
        }
    }
}

/// A success, noted before it is printed. If a later stage dies with the line, the retry need not run the command.
#[derive(Deserialize, Serialize)]
struct Receipt {
    /// All that decides the result, apart from the parameters.
    request: String,
    attempt: u32,
    fields: Object,
}

/// Notes the fields that `request` gave. A failure costs only a repeated run.
pub fn keep_result(dir: &Path, request: &str, attempt: u32, fields: &Object) {
    let receipt = Receipt { request: request.to_owned(), attempt, fields: fields.clone() };
    let _ = serde_json::to_vec(&receipt).map(|bytes| fs::write(dir.join(RECEIPT), bytes));
}

/// The fields that an earlier attempt got for the same request.
pub fn kept_result(dir: &Path, request: &str, attempt: u32) -> Option<Object> {
    let receipt: Receipt = serde_json::from_slice(&fs::read(dir.join(RECEIPT)).ok()?).ok()?;
    (receipt.request == request && receipt.attempt < attempt).then_some(receipt.fields)
}
