//! What the five search tools share.

pub mod command;
pub mod flags;
pub mod pacing;
pub mod stage;
pub mod streak;
pub mod studies;

use std::sync::Arc;
use std::time::Duration;

use muster_process::halt::{Halt, Reason};
use muster_study::store::Address;
use muster_study::{Connection, Patience};

use muster_cli::exit::Exit;
pub use muster_cli::exit::abridged;
use muster_cli::output::note;

/// How long a node keeps trying a store or a disk that fails.
pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(600);

/// Opens a store, whose notices go to standard error.
pub fn connect(address: Address) -> muster_study::Result<Connection> {
    Connection::open(address, Arc::new(|message| note(abridged(message))))
}

/// Names a store's error when it first occurs, then retries for `limit` or until the stage is halted.
pub fn patience(halt: &Halt, limit: Duration) -> Patience {
    let halt = halt.clone();
    Arc::new(move |error, lasted| {
        let goes_on = lasted < limit && halt.reason().is_none();
        if goes_on && lasted.is_zero() {
            note(format!("{error}. Trying again for up to {} s", limit.as_secs_f64()));
        }
        goes_on
    })
}

/// Like [`patience`], but only for a full disk.
pub fn patience_for_space(halt: &Halt, limit: Duration) -> Patience {
    let general = patience(halt, limit);
    Arc::new(move |error, lasted| error.is_lack_of_space() && general(error, lasted))
}

/// A signal means that the same line resumes; a closed pipe is no fault of this stage.
pub fn exit_for(reason: Reason) -> Exit {
    match reason {
        Reason::Signal(_) => Exit::Interrupted,
        Reason::ReaderGone => Exit::Done,
    }
}
