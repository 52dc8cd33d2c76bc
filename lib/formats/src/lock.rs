//! One writer at a time for an output file.
//!
//! The lock is the kernel's, on a file beside the output, so it dies with its process however that ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A killed process keeps its lock until it has left its last system call and freed its memory.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

/// The right to write a file. Dropping it gives the right up.
#[derive(Debug)]
pub struct WriterLock {
    path: PathBuf,
    _held: File,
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
        if beside(target, "lock").exists() {
            drop(Self::acquire_at_once(target));
        }
    }

    fn acquire_at_once(target: &Path) -> io::Result<Option<Self>> {
        let path = beside(target, "lock");
        loop {
            let file = File::options().append(true).create(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                // Some cluster file systems have no locks. Writes are atomic, so going on harms nothing.
                Err(TryLockError::Error(_)) | Ok(()) => {}
            }
            // The last holder may have removed the file between our opening and our locking it.
            match fs::metadata(&path) {
                Ok(named) if named.ino() == file.metadata()?.ino() => {
                    return Ok(Some(Self { path, _held: file }));
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // A lock file that stays behind blocks nobody.
        let _ = fs::remove_file(&self.path);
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
        assert!(WriterLock::acquire(&target).unwrap().is_none());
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
