//! Results that the store could not take yet, kept on this machine until it can, one file each.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fs, io};

use muster_formats::{Fault, atomic, folders};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::Address;
use crate::{Result, Study, TrialLine};

/// How the files of one study's results start.
pub(crate) fn prefix(store: &Address, tag: &str) -> String {
    format!("{:016x}-", xxh3_64(format!("{store}\n{tag}").as_bytes()))
}

/// The user's state folder and then the temporary one, for when the first is on the disk that is full.
fn outboxes() -> impl Iterator<Item = PathBuf> {
    let temporary = env::temp_dir().join(format!("muster-outbox-{}", nix::unistd::getuid()));
    folders::of_user(folders::Purpose::State).map(|state| state.join("outbox")).into_iter().chain([temporary])
}

/// Anyone could have made the temporary one.
fn is_own(folder: &PathBuf) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|found| found.uid() == nix::unistd::geteuid().as_raw())
}

/// Keeps a result, and says where.
pub(crate) fn keep(prefix: &str, line: &TrialLine) -> io::Result<PathBuf> {
    let bytes = serde_json::to_vec(line)?;
    let mut outcome = Err(io::Error::other("no folder of this user's can be written"));
    for folder in outboxes().filter(|folder| fs::create_dir_all(folder).is_ok() && is_own(folder)) {
        let path = folder.join(format!("{prefix}{:016x}.json", xxh3_64(&bytes)));
        outcome = atomic::write(&path, &bytes).map(|()| path);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

impl Study {
    /// Records the results that wait on this machine, and returns how many there were.
    pub fn deliver_kept_results(&mut self) -> Result<usize> {
        let prefix = prefix(self.address(), self.tag());
        let entries = outboxes().filter(is_own).flat_map(fs::read_dir).flatten().flatten();
        let mut delivered = 0;
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix)) {
            let path = entry.path();
            let fields = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let line = fields.and_then(|fields| TrialLine::new(fields).ok());
            let Some(line) = line.filter(|line| self.issued(line)) else { continue };
            match self.record(&line) {
                Ok(_) => delivered += usize::from(fs::remove_file(path).is_ok()),
                // The store was not there to refuse it when it was kept, and it must not block every start now.
                Err(error) if error.is_bad_input() => {
                    self.notify(&format!("{}: {error}, or delete this file", path.display()))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(delivered)
    }
}
