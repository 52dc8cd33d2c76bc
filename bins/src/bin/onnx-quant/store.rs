//! Work that one node does for all.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use muster::search::connect;
use muster::search::flags::Place;
use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_study::SharedResult;

/// How long a store that fails is tried again, so that finished work is not lost.
const PATIENCE: Duration = Duration::from_secs(600);

/// The result under `key` in the store, which the first node to ask computes. `task` names that work.
pub fn shared(
    place: &Place,
    key: &str,
    task: &str,
    compute: impl FnOnce() -> Result<Vec<u8>, Failure>,
) -> Result<Vec<u8>, Failure> {
    let mut connection = connect(place.address(&place.load_config()?)?)?;
    // A store that is not there at the start is a mistake, and no outage.
    let has_begun = Arc::new(OnceLock::new());
    let seen = has_begun.clone();
    connection.set_patience(Arc::new(move |error, lasted| {
        let goes_on = seen.get().is_some() && lasted < PATIENCE;
        if goes_on && lasted.is_zero() {
            note(format!("{error}. Trying again for up to {} s", PATIENCE.as_secs()));
        }
        goes_on
    }));
    let begin = || _ = has_begun.set(());
    let waits = || {
        begin();
        note(format!("waiting for the node that is {task}"));
    };
    SharedResult::new(&connection, key).get_or_compute(waits, || {
        begin();
        compute()
    })
}
