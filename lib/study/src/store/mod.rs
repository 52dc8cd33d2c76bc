//! Where studies are kept. A store holds logs, leases and files, and knows nothing of trials.

mod address;
mod directory;
#[cfg(feature = "mongodb")]
mod mongo;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::Result;
pub use address::Address;

/// [`Store::read`] returns fewer records than this only at the end of the log.
pub const PAGE: usize = 128;

/// A record numbered further than this beyond the others is taken for a stray, not for the far side of a gap.
const WIDEST_GAP: u64 = 512;

/// A file that has been unfinished for this many seconds has lost its writer.
const ABANDONED_AFTER: f64 = 3600.0;

/// Receives what the user should know but that stops nothing.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// Writes a file's content. It may be called again after a failure.
pub type Fill<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

/// What a trial of a store has shown.
#[derive(Debug)]
pub struct Health {
    /// Whether the second of two claims on one name failed.
    pub is_exclusive: bool,
    /// Its own time, in seconds since 1970.
    pub now: f64,
    /// The room that is left, if it tells.
    pub free_bytes: Option<u64>,
}

/// The operations that a study needs from its store.
///
/// Any number of processes on any number of machines may call them at once, and may die at any moment.
/// Every operation can be repeated after an error. Names of studies, leases and files are short, and hold only
/// ASCII letters, digits and `-_.+~`.
pub trait Store: Send + Sync {
    /// The names of the studies that have a log.
    fn studies(&self) -> Result<Vec<String>>;

    /// Tries the store out, and leaves nothing in it.
    fn examine(&self) -> Result<Health>;

    /// Puts `record`, one line of text, at `position` of a study's log unless another is there.
    ///
    /// `true` means that the position durably holds this very record. Records never change, and `position` must
    /// follow one that the caller has read.
    fn append(&self, study: &str, position: u64, record: &str) -> Result<bool>;

    /// Consecutive records from `position` on. One that was lost is empty, and a damaged one is returned as it is.
    fn read(&self, study: &str, position: u64) -> Result<Vec<Vec<u8>>>;

    /// Where a record is kept, for messages.
    fn locate(&self, study: &str, position: u64) -> String;

    /// Things among a study's own that the store did not write, and passes over.
    fn strays(&self, _study: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The store's own time, in seconds since 1970.
    fn now(&self, study: &str) -> Result<f64>;

    /// Makes a lease live for `duration` from now, by the store's clock.
    fn renew(&self, study: &str, lease: &str, duration: Duration) -> Result<()>;

    /// Ends a lease, if it exists.
    fn release(&self, study: &str, lease: &str) -> Result<()>;

    /// The leases that have not run out.
    fn live_leases(&self, study: &str) -> Result<Vec<String>>;

    /// Stores a file of any size. It appears, or replaces an earlier one, only when whole.
    fn write_file(&self, study: &str, name: &str, fill: Fill<'_>) -> Result<()>;

    /// Opens a file, if it exists.
    fn read_file(&self, study: &str, name: &str) -> Result<Option<Box<dyn Read>>>;

    /// The names of a study's files.
    fn files(&self, study: &str) -> Result<Vec<String>>;

    /// Deletes a file, if it exists.
    fn remove_file(&self, study: &str, name: &str) -> Result<()>;

    /// Deletes what writers that died long ago left half done.
    fn sweep(&self, study: &str) -> Result<()>;

    /// The folder for trials' own folders, if the store has one that all nodes share.
    fn shared_folder(&self, _study: &str) -> Option<PathBuf> {
        None
    }
}
