//! The trials' own folders: where they are, how much they hold, and removing those that are no longer wanted.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Study;
use crate::ledger::LEADERS;
use crate::{Error, Result};

/// Above this many folders, usage is estimated from so many.
const FOLDERS_MEASURED: usize = 500;

/// What trials' folders take up, as seen from this node.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    /// How many there are.
    pub folders: usize,
    /// Their size on disk.
    pub bytes: u64,
    /// Whether that was scaled up from a sample.
    pub estimated: bool,
}

fn size_on_disk(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else { return 0 };
    let entries =
        metadata.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    metadata.blocks() * 512 + entries.map(|entry| size_on_disk(&entry.path())).sum::<u64>()
}

impl Study {
    fn shared_folder(&self) -> Option<PathBuf> {
        self.journal.connection.store.shared_folder(&self.journal.name)
    }

    /// The store's own, or else one under `MUSTER_WORK` on this node.
    pub(super) fn trials_folder(&self) -> PathBuf {
        self.shared_folder().unwrap_or_else(|| {
            let work = std::env::var_os("MUSTER_WORK")
                .filter(|work| !work.is_empty())
                .unwrap_or(".muster-work".into());
            // The id comes from the store, and must not steer the path.
            let id: String = self.definition.id.chars().filter(char::is_ascii_alphanumeric).collect();
            let folder = Path::new(&work).join(format!("{}-{id}", self.journal.name));
            std::path::absolute(&folder).unwrap_or(folder)
        })
    }

    pub(super) fn folder_of(&self, number: u64) -> PathBuf {
        self.trials_folder().join(number.to_string())
    }

    /// The trial's folder, if only this node can tell where that is.
    pub(super) fn private_folder(&self, number: u64) -> Option<String> {
        self.shared_folder().is_none().then(|| self.folder_of(number).display().to_string())
    }

    fn numbered_folders(&self) -> Vec<u64> {
        let entries = fs::read_dir(self.trials_folder()).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// Measures the trials' folders.
    pub fn usage(&self) -> Usage {
        let numbers = self.numbered_folders();
        let stride = numbers.len().div_ceil(FOLDERS_MEASURED).max(1);
        let sizes: Vec<u64> =
            numbers.iter().step_by(stride).map(|&number| size_on_disk(&self.folder_of(number))).collect();
        let bytes = sizes.iter().sum::<u64>() as f64 * numbers.len() as f64 / sizes.len().max(1) as f64;
        Usage { folders: numbers.len(), bytes: bytes.round() as u64, estimated: stride > 1 }
    }

    /// Removes the folders of finished trials, but for the best `count` and any Pareto front. Returns what went.
    pub fn keep_best_folders(&mut self, count: usize) -> Result<Usage> {
        // Listed first: a folder that appears later belongs to a trial that the ledger may not know.
        let numbers = self.numbered_folders();
        self.refresh()?;
        let is_single = self.definition.goal.criteria().len() == 1 || self.definition.goal.is_relative();
        let kept: HashSet<u64> = if count <= LEADERS && is_single {
            self.leaders(count).iter().map(|trial| trial.number).collect()
        } else {
            let history = self.history()?;
            let front = history.best(self.judge()).into_iter().filter(|_| count > 0);
            history
                .ranked(self.judge())
                .into_iter()
                .take(count)
                .chain(front)
                .map(|trial| trial.number)
                .collect()
        };
        let ledger = self.ledger();
        // Until the baseline is in, nobody can say which trials are the best.
        let can_rank = !self.definition.goal.is_relative() || ledger.anchors.baseline.is_some();
        let is_finished = |number: &u64| *number <= ledger.last_number && !ledger.open.contains_key(number);
        let mut removed = Usage::default();
        for number in
            numbers.into_iter().filter(|number| can_rank && is_finished(number) && !kept.contains(number))
        {
            let folder = self.folder_of(number);
            let bytes = size_on_disk(&folder);
            match fs::remove_dir_all(&folder) {
                Ok(()) => (removed.folders, removed.bytes) = (removed.folders + 1, removed.bytes + bytes),
                // Another node was removing it too.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::at_path(&folder)(error)),
            }
        }
        Ok(removed)
    }

    /// Rebuilds the summary from the whole log, and removes what dead nodes left in the store.
    pub fn collect_garbage(&mut self) -> Result<()> {
        self.history()?;
        self.journal.summarise()?;
        self.remove_stale_uploads()?;
        self.journal.connection.attempt(|store| store.sweep(&self.journal.name))
    }
}
