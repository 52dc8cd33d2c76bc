//! What the five search tools share.

pub mod command;
pub mod cures;
pub mod failures;
pub mod flags;
pub mod stage;

use std::sync::Arc;
use std::time::Duration;

use muster_cli::exit::{Exit, abridged};
use muster_cli::output::note;
use muster_process::halt::{Halt, Reason};
use muster_study::store::Address;
use muster_study::{Connection, Notify, Patience, Studies};

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn to_standard_error() -> Notify {
    Arc::new(|message| note(abridged(message)))
}

/// Opens a store, whose notices go to standard error.
pub fn connect(address: Address) -> muster_study::Result<Connection> {
    Connection::open(address, to_standard_error())
}

/// The same for the stores that trial lines name. `store` is the `--store` flag, if there is one.
pub fn studies(store: Option<String>) -> Studies {
    Studies::new(store.or_else(|| variable("MUSTER_STORE")), to_standard_error())
}

/// Names a store's error when it first occurs, then retries for `limit` or until the stage is halted.
pub fn patience(halt: &Halt, limit: Duration) -> Patience {
    let halt = halt.clone();
    Arc::new(move |error, lasted| {
        let goes_on = lasted < limit && halt.reason().is_none();
        if goes_on && lasted.is_zero() {
            note(format!("{}. Trying again for up to {} s", cures::explain(error), limit.as_secs_f64()));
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
