//! The trials' own folders: where they are, how much they hold, and removing those that are no longer wanted.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use muster_search::Goal;
use serde::Serialize;

use super::Study;
use crate::ledger::{LATEST, LEADERS};
use crate::{Error, Result, Trial};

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

/// The best trials as of some moment. Only they and later ones can be the best afterwards.
pub(super) struct BestSoFar {
    trials: Vec<Trial>,
    /// How many trials had finished, how many were wanted, and by what goal.
    finished: u64,
    count: usize,
    goal: Goal,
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

    /// Each folder with its trial's number. A trial that was run again has `N.2` and so on beside `N`.
    fn numbered_folders(&self) -> Vec<(u64, PathBuf)> {
        let numbered = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let mut numbers = name.to_str()?.split('.').map(|part| part.parse::<u64>().ok());
            let number = numbers.next()??;
            numbers.all(|part| part.is_some()).then(|| (number, entry.path()))
        };
        fs::read_dir(self.trials_folder()).into_iter().flatten().flatten().filter_map(numbered).collect()
    }

    /// Measures the trials' folders.
    pub fn usage(&self) -> Usage {
        let folders = self.numbered_folders();
        let stride = folders.len().div_ceil(FOLDERS_MEASURED).max(1);
        let sizes: Vec<u64> =
            folders.iter().step_by(stride).map(|(_, folder)| size_on_disk(folder)).collect();
        let bytes = sizes.iter().sum::<u64>() as f64 * folders.len() as f64 / sizes.len().max(1) as f64;
        Usage { folders: folders.len(), bytes: bytes.round() as u64, estimated: stride > 1 }
    }

    /// The numbers of the best `count` trials and of any Pareto front. Only the first call reads the whole log.
    fn best_numbers(&mut self, count: usize) -> Result<HashSet<u64>> {
        let goal = self.definition.goal.clone();
        if count <= LEADERS && (goal.criteria().len() == 1 || goal.is_relative()) {
            return Ok(self.leaders(count).iter().map(|trial| trial.number).collect());
        }
        let finished = self.ledger().finished();
        let are_recent = |last: &BestSoFar| {
            let has_scale = !goal.is_relative() || !last.trials.is_empty();
            has_scale
                && last.count == count
                && last.goal == goal
                && finished.wrapping_sub(last.finished) <= LATEST as u64 / 2
        };
        let contenders: Vec<Trial> = match self.best_so_far.take().filter(are_recent) {
            Some(last) => last.trials.into_iter().chain(self.ledger().memory.complete().cloned()).collect(),
            None => self.history()?.complete().cloned().collect(),
        };
        let contenders: BTreeMap<u64, Trial> =
            contenders.into_iter().map(|trial| (trial.number, trial)).collect();
        let leaders = self.judge().order(contenders.values(), |trial| &trial.metrics).into_iter().take(count);
        let front = self.judge().best(contenders.values().filter(|_| count > 0), |trial| &trial.metrics);
        let kept: HashSet<u64> = leaders.chain(front).map(|trial| trial.number).collect();
        let trials = contenders.into_values().filter(|trial| kept.contains(&trial.number)).collect();
        self.best_so_far = Some(BestSoFar { trials, finished, count, goal });
        Ok(kept)
    }

    /// Removes the folders of finished trials, but for the best `count` and any Pareto front. Returns what went.
    pub fn keep_best_folders(&mut self, count: usize) -> Result<Usage> {
        // Listed first: a folder that appears later belongs to a trial that the ledger may not know.
        let folders = self.numbered_folders();
        self.refresh()?;
        let kept = self.best_numbers(count)?;
        let ledger = self.ledger();
        // Until the baseline is in, nobody can say which trials are the best.
        let can_rank = !self.definition.goal.is_relative() || ledger.anchors.baseline.is_some();
        let is_finished = |number: &u64| *number <= ledger.last_number && !ledger.open.contains_key(number);
        let mut removed = Usage::default();
        for (_, folder) in
            folders.iter().filter(|(number, _)| can_rank && is_finished(number) && !kept.contains(number))
        {
            let bytes = size_on_disk(folder);
            match fs::remove_dir_all(folder) {
                Ok(()) => (removed.folders, removed.bytes) = (removed.folders + 1, removed.bytes + bytes),
                // Another node was removing it too.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::at_path(folder)(error)),
            }
        }
        Ok(removed)
    }

    /// Removes what dead nodes left in the store, and the folders of all but the `best` trials if that is given.
    /// Then it rebuilds the summary from the whole log. Removing comes first, since on a full disk only that works.
    pub fn collect_garbage(&mut self, best: Option<usize>) -> Result<Usage> {
        self.history()?;
        let removed = best.map(|count| self.keep_best_folders(count)).transpose()?.unwrap_or_default();
        self.remove_stale_uploads()?;
        let swept = self.journal.connection.attempt(|store| store.sweep(&self.journal.name));
        self.restore_definition();
        match swept.and_then(|()| self.journal.summarise()) {
            // The summary is only a cache.
            Err(error) if !error.is_lack_of_space() => Err(error),
            _ => Ok(removed),
        }
    }
}
