//! File operations that bear with what other NFS clients do meanwhile.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::UNIX_EPOCH;

use muster_formats::atomic::DRAFT_PREFIX;

/// `None` for a file that is not there, also one that another NFS client has just deleted.
pub(super) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// The entries of a folder that may not exist.
pub(super) fn entries(folder: &Path) -> io::Result<Vec<String>> {
    let listing = if_present(fs::read_dir(folder))?.into_iter().flatten();
    listing.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Runs `create`, and again after making `folder` if that was missing.
pub(super) fn creating_in<T>(folder: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match if_present(create())? {
        Some(created) => Ok(created),
        None => fs::create_dir_all(folder).and_then(|()| create()),
    }
}

/// Our own drafts, and the names under which NFS keeps deleted files that are still open.
pub(super) fn is_transient(name: &str) -> bool {
    name.starts_with(DRAFT_PREFIX) || name.starts_with(".nfs")
}

/// Taken from an open file, because opening makes an NFS client ask the server instead of its cache.
pub(super) fn modified(file: &File) -> io::Result<f64> {
    Ok(file.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64())
}
