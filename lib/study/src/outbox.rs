//! Results that the store could not take yet, kept on this machine until it can.

use std::path::PathBuf;
use std::{env, fs, io};

use muster_formats::atomic;
use muster_formats::folders;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Result, Study, TrialLine};

/// The folders in which results wait, one file each.
#[derive(Clone, Debug)]
pub struct Outbox {
    folders: Vec<PathBuf>,
}

fn prefix(store: &str, tag: &str) -> String {
    format!("{:016x}-", xxh3_64(format!("{store}\n{tag}").as_bytes()))
}

impl Outbox {
    /// The user's state folder and then the temporary one, for when the first is on the disk that is full.
    pub fn of_user() -> Self {
        let state = folders::of_user(folders::Purpose::State);
        let temporary = env::temp_dir().join(format!("muster-outbox-{}", nix::unistd::getuid()));
        Self { folders: state.map(|state| state.join("outbox")).into_iter().chain([temporary]).collect() }
    }

    /// The folders that exist and are the user's own; anyone could have made the temporary one.
    fn own_folders(&self) -> impl Iterator<Item = &PathBuf> {
        use std::os::unix::fs::MetadataExt;
        let user = nix::unistd::geteuid().as_raw();
        self.folders
            .iter()
            .filter(move |folder| fs::symlink_metadata(folder).is_ok_and(|found| found.uid() == user))
    }

    /// Keeps a result for the study `tag` of `store`, and says where.
    pub fn keep(&self, store: &str, tag: &str, line: &TrialLine) -> io::Result<PathBuf> {
        let bytes = serde_json::to_vec(line)?;
        let name = format!("{}{:016x}.json", prefix(store, tag), xxh3_64(&bytes));
        let mut last_error = io::Error::other("no folder of this user's can be written");
        for folder in &self.folders {
            if fs::create_dir_all(folder).is_ok() && self.own_folders().any(|own| own == folder) {
                match atomic::write(&folder.join(&name), &bytes) {
                    Ok(()) => return Ok(folder.join(name)),
                    Err(error) => last_error = error,
                }
            }
        }
        Err(last_error)
    }

    /// Records the results that wait for `study`, and returns how many there were.
    pub fn deliver(&self, study: &mut Study) -> Result<usize> {
        let prefix = prefix(&study.address().to_string(), study.tag());
        let entries = self.own_folders().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let mut delivered = 0;
        for path in entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            .map(|entry| entry.path())
        {
            let fields = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let line = fields.and_then(|fields| TrialLine::new(fields).ok());
            if let Some(line) = line.filter(|line| study.issued(line)) {
                match study.record(&line) {
                    Ok(_) => delivered += usize::from(fs::remove_file(path).is_ok()),
                    // The store was not there to refuse it when it was kept, and it must not block every start now.
                    Err(Error::Refused(fault)) => {
                        study.notify(&format!("{}: {fault}, or delete this file", path.display()))
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(delivered)
    }
}
