//! A store in a folder, safe on NFS: no locks, no appends, and claims made by exclusive creation.
//!
//! ```text
//! STUDY/log/       the records, loose and packed
//! STUDY/leases/    a file NAME@MILLISECONDS per lease, written at each renewal
//! STUDY/files/     the summary and uploads
//! STUDY/trials/    the trials' own folders
//! ```

mod leases;
mod log;
mod nfs;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use muster_formats::atomic::{AtomicFile, DRAFT_PREFIX};

use self::leases::{Leases, is_lease_file};
use self::log::Log;
use self::nfs::{creating_in, entries, if_present, is_transient, modified};
use super::{ABANDONED_AFTER, Fill, Health, Store};
use crate::{Error, Result};

const LOG: &str = "log";
const LEASES: &str = "leases";
const FILES: &str = "files";
const TRIALS: &str = "trials";

/// Studies as folders under one root.
#[derive(Debug)]
pub struct DirectoryStore {
    root: PathBuf,
    /// How far each log was seen to reach when it was first read.
    known_lengths: Mutex<HashMap<String, u64>>,
}

fn age(path: &Path, now: f64) -> io::Result<Option<f64>> {
    if_present(File::open(path).and_then(|file| Ok(now - modified(&file)?)))
}

/// Whether `path` is one of the files that the store under `root` keeps for itself.
pub(super) fn keeps(root: &Path, path: &Path) -> bool {
    let (Ok(root), Ok(path)) = (root.canonicalize(), path.canonicalize()) else { return false };
    let parts: Vec<_> = path.strip_prefix(root).into_iter().flatten().collect();
    matches!(parts[..], [_, part, _] if [LOG, LEASES, FILES].iter().any(|own| part == *own))
}

impl DirectoryStore {
    /// The store under `root`, which is made when the first study is.
    pub fn new(root: PathBuf) -> Self {
        Self { root, known_lengths: Mutex::default() }
    }

    /// Runs `action` on one of a study's folders, and names that folder in any error.
    fn within<T>(&self, study: &str, part: &str, action: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let folder = self.root.join(study).join(part);
        action(&folder).map_err(Error::at_path(&folder))
    }

    fn known_length(&self, study: &str, log: &Log<'_>) -> io::Result<u64> {
        let mut lengths = self.known_lengths.lock().unwrap_or_else(PoisonError::into_inner);
        if !lengths.contains_key(study) {
            lengths.insert(study.to_owned(), log.survey()?.length);
        }
        Ok(lengths[study])
    }
}

impl Store for DirectoryStore {
    fn studies(&self) -> Result<Vec<String>> {
        let names = entries(&self.root).map_err(Error::at_path(&self.root))?;
        Ok(names.into_iter().filter(|name| self.root.join(name).join(LOG).is_dir()).collect())
    }

    fn examine(&self) -> Result<Health> {
        let folder = self.root.ancestors().find(|folder| folder.exists()).unwrap_or(&self.root);
        let scratch = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .tempdir_in(folder)
            .map_err(Error::at_path(folder))?;
        let trial = Self::new(scratch.path().to_owned());
        let is_exclusive = trial.append("trial", 0, "first")? && !trial.append("trial", 0, "second")?;
        let sizes = nix::sys::statvfs::statvfs(folder).ok();
        let free_bytes = sizes.map(|sizes| sizes.blocks_available() * sizes.fragment_size());
        Ok(Health { is_exclusive, free_bytes, now: trial.now("trial")? })
    }

    fn append(&self, study: &str, position: u64, record: &str) -> Result<bool> {
        self.within(study, LOG, |folder| Log::new(folder).append(position, record))
    }

    fn read(&self, study: &str, position: u64) -> Result<Vec<Vec<u8>>> {
        self.within(study, LOG, |folder| {
            let log = Log::new(folder);
            log.read(position, self.known_length(study, &log)?)
        })
    }

    fn locate(&self, study: &str, position: u64) -> String {
        Log::new(&self.root.join(study).join(LOG)).locate(position)
    }

    fn strays(&self, study: &str) -> Result<Vec<String>> {
        let others = |folder: &Path, is_ours: fn(&str) -> bool| {
            let names = entries(folder)?.into_iter().filter(|name| !is_ours(name) && !is_transient(name));
            io::Result::Ok(names.map(|name| folder.join(name)).collect::<Vec<_>>())
        };
        let mut strays = self.within(study, LOG, |folder| Ok(Log::new(folder).survey()?.strays))?;
        strays.extend(self.within(study, "", |folder| {
            others(folder, |name| [LOG, LEASES, FILES, TRIALS].contains(&name))
        })?);
        strays.extend(self.within(study, LEASES, |folder| others(folder, is_lease_file))?);
        Ok(strays.iter().map(|path| path.display().to_string()).collect())
    }

    fn now(&self, study: &str) -> Result<f64> {
        self.within(study, LEASES, |folder| {
            let fresh =
                creating_in(folder, || tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder))?;
            modified(fresh.as_file())
        })
    }

    fn renew(&self, study: &str, lease: &str, duration: Duration) -> Result<()> {
        self.within(study, LEASES, |folder| leases::renew(folder, lease, duration))
    }

    fn release(&self, study: &str, lease: &str) -> Result<()> {
        self.within(study, LEASES, |folder| leases::release(folder, lease))
    }

    fn live_leases(&self, study: &str) -> Result<Vec<String>> {
        let now = self.now(study)?;
        self.within(study, LEASES, |folder| Leases::seen_at(folder, now).live())
    }

    fn write_file(&self, study: &str, name: &str, fill: Fill<'_>) -> Result<()> {
        self.within(study, FILES, |folder| {
            let mut file = creating_in(folder, || AtomicFile::create(&folder.join(name)))?;
            fill(&mut file)?;
            file.commit()
        })
    }

    fn read_file(&self, study: &str, name: &str) -> Result<Option<Box<dyn Read>>> {
        self.within(study, FILES, |folder| {
            Ok(if_present(File::open(folder.join(name)))?.map(|file| Box::new(file) as _))
        })
    }

    fn files(&self, study: &str) -> Result<Vec<String>> {
        self.within(study, FILES, |folder| {
            Ok(entries(folder)?.into_iter().filter(|name| !is_transient(name)).collect())
        })
    }

    fn remove_file(&self, study: &str, name: &str) -> Result<()> {
        self.within(study, FILES, |folder| if_present(fs::remove_file(folder.join(name))).map(drop))
    }

    fn sweep(&self, study: &str) -> Result<()> {
        let now = self.now(study)?;
        self.within(study, LEASES, |folder| Leases::seen_at(folder, now).sweep())?;
        [LOG, LEASES, FILES].iter().try_for_each(|part| {
            self.within(study, part, |folder| {
                for name in entries(folder)?.iter().filter(|name| name.starts_with(DRAFT_PREFIX)) {
                    if age(&folder.join(name), now)?.is_some_and(|age| age > ABANDONED_AFTER) {
                        if_present(fs::remove_file(folder.join(name)))?;
                    }
                }
                Ok(())
            })
        })
    }

    fn shared_folder(&self, study: &str) -> Option<PathBuf> {
        Some(self.root.join(study).join(TRIALS))
    }
}
