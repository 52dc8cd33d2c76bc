//! A lease that renews itself for as long as it is held.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::{Connection, Holder};

/// Two renewals may fail before a lease is lost.
const RENEWALS_PER_LEASE: u32 = 3;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Dropping it stops the renewals, and the lease then runs out by itself.
#[derive(Debug)]
pub struct Lease {
    holder: Holder,
    _while_held: Sender<()>,
}

impl Lease {
    /// Renews the lease from a thread of its own, at once unless it `is_fresh`.
    pub(crate) fn keep(connection: &Connection, study: &str, holder: Holder, is_fresh: bool) -> Self {
        let (name, duration) = (holder.lease.clone(), holder.duration());
        let (while_held, dropped) = mpsc::channel();
        let (connection, study) = (connection.clone(), study.to_owned());
        thread::spawn(move || {
            let period = duration / RENEWALS_PER_LEASE;
            let mut pause = if is_fresh { period } else { Duration::ZERO };
            while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let renewed = connection.attempt(|store| store.renew(&study, &name, duration));
                pause = if renewed.is_ok() { period } else { period.min(RETRY_AFTER) };
            }
        });
        Self { holder, _while_held: while_held }
    }

    /// Whose lease it is.
    pub(crate) fn holder(&self) -> &Holder {
        &self.holder
    }
}
