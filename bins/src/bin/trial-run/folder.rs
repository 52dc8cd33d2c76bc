//! What `trial-run` does with a trial's folder: probes it for room, copies it, and keeps a run's result in it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use muster_formats::jsonl::Object;
use serde::{Deserialize, Serialize};

const RECEIPT: &str = "trial-run.json";
/// A disk that cannot take this much is full.
const PROBE_BYTES: usize = 64 << 10;

/// Fails if the folder's disk or quota is full, and with no other error.
pub fn check_room(dir: &Path) -> io::Result<()> {
    let written = tempfile::tempfile_in(dir)
        .and_then(|mut probe| probe.write_all(&[1; PROBE_BYTES]).and_then(|()| probe.sync_data()));
    match written {
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Err(error),
        _ => Ok(()),
    }
}

fn is_our_own(name: &str) -> bool {
    name == RECEIPT
        || (name.ends_with(".log") && (name.starts_with("stdout.") || name.starts_with("stderr.")))
}

/// Copies what the command left under `within` of a trial's folder. A link into that folder leads into the copy.
fn copy_files(original: &Path, copy: &Path, within: &Path) -> io::Result<()> {
    for entry in fs::read_dir(original.join(within))? {
        let entry = entry?;
        let (name, found) = (within.join(entry.file_name()), entry.metadata()?);
        let target = copy.join(&name);
        if found.is_dir() {
            fs::create_dir(target)?;
            copy_files(original, copy, &name)?;
        } else if found.is_symlink() {
            let link = fs::read_link(entry.path())?;
            let inside = link.strip_prefix(original).map(|inside| copy.join(inside));
            std::os::unix::fs::symlink(inside.as_ref().unwrap_or(&link), target)?;
        } else if found.is_file() && !name.to_str().is_some_and(is_our_own) {
            fs::copy(entry.path(), &target)?;
            // `--result` and `make` go by a file's time.
            File::open(target)?.set_modified(found.modified()?)?;
        }
    }
    Ok(())
}

/// A copy of a finished trial's folder `N`, as `N.2` or the next that is free, in which it can be run again.
pub fn copy_for_rerun(dir: &Path) -> io::Result<PathBuf> {
    let dir: PathBuf = std::path::absolute(dir)?.components().collect();
    dir.parent().map(fs::create_dir_all).transpose()?;
    let mut run = 2;
    let copy = loop {
        let copy = dir.with_added_extension(run.to_string());
        match fs::create_dir(&copy) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => run += 1,
            created => break created.map(|()| copy)?,
        }
    };
    if dir.is_dir() {
        copy_files(&dir, &copy, Path::new("")).inspect_err(|_| drop(fs::remove_dir_all(&copy)))?;
    }
    Ok(copy)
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
