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

use crate::exit::{Exit, Failure};
use crate::output::note;

impl From<muster_study::Error> for Failure {
    fn from(error: muster_study::Error) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}

/// Opens a store, whose notices go to standard error.
pub fn connect(address: Address) -> muster_study::Result<Connection> {
    Connection::open(address, Arc::new(|message| note(message)))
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

/// A signal means that the same line resumes; a closed pipe is no fault of this stage.
pub fn exit_for(reason: Reason) -> Exit {
    match reason {
        Reason::Signal(_) => Exit::Interrupted,
        Reason::ReaderGone => Exit::Done,
    }
}
