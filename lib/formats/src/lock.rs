//! One writer at a time for an output file.
//!
//! The lock is the kernel's, on a file beside the output, so it dies with its process however that ends. It lies
//! at the end of any symbolic links, so that all paths to the output share it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::atomic::{append_to_companion, follow_links, sweep_beside};

/// A killed process keeps its lock until it has left its last system call and freed its memory.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

/// The right to write a file. Dropping it gives the right up.
#[derive(Debug)]
pub struct WriterLock {
    path: PathBuf,
    held: File,
}

impl WriterLock {
    /// Takes the right to write `target`, or returns `None` if a live process has it.
    pub fn acquire(target: &Path) -> io::Result<Option<Self>> {
        let asked = Instant::now();
        loop {
            match Self::acquire_at_once(target)? {
                None if asked.elapsed() < TIME_TO_DIE => std::thread::sleep(Duration::from_millis(20)),
                outcome => return Ok(outcome),
            }
        }
    }

    /// Removes the lock file of a killed writer, for a `target` that is whole and will not be written again.
    pub fn sweep(target: &Path) {
        if Self::path_for(target).is_ok_and(|path| path.exists()) {
            drop(Self::acquire_at_once(target));
        }
    }

    /// The file that holds the lock on `target`.
    pub fn path_for(target: &Path) -> io::Result<PathBuf> {
        Ok(beside(&follow_links(target)?, "lock"))
    }

    fn acquire_at_once(target: &Path) -> io::Result<Option<Self>> {
        let path = Self::path_for(target)?;
        loop {
            let file = append_to_companion(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                // Some cluster file systems have no locks. Writes are atomic, so going on harms nothing.
                Err(TryLockError::Error(_)) | Ok(()) => {}
            }
            // The last holder may have removed the file between our opening and our locking it.
            match fs::metadata(&path) {
                Ok(named) if named.ino() == file.metadata()?.ino() => {
                    // The last holder may have been dying still when this process first swept the folder.
                    sweep_beside(&follow_links(target)?);
                    return Ok(Some(Self { path, held: file }));
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // One that holds anything is a user's own file. A lock file that stays behind blocks nobody.
        if self.held.metadata().is_ok_and(|found| found.len() == 0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The path of a companion file: `target`, a dot and `suffix`.
pub fn beside(target: &Path, suffix: &str) -> PathBuf {
    let mut path = target.as_os_str().to_owned();
    path.push(format!(".{suffix}"));
    path.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_live_holder_blocks_others() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("model");
        fs::write(beside(&target, "lock"), "").unwrap();
        let first = WriterLock::acquire(&target).unwrap().expect("a stale file blocks nobody");
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("model", &link).unwrap();
        assert!(WriterLock::acquire(&link).unwrap().is_none());
        fs::remove_file(link).unwrap();
        drop(first);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        assert!(WriterLock::acquire(&target).unwrap().is_some());
    }

    #[test]
    fn a_holder_that_is_about_to_end_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("model");
        let dying = WriterLock::acquire(&target).unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(50));
            drop(dying);
        });
        assert!(WriterLock::acquire(&target).unwrap().is_some());
    }
}
