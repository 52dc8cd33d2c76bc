//! The life cycle of trials, shared by any number of nodes.
//!
//! A study is a log of events in a [`store::Store`]. A node reads the log to its end, decides, and claims the next
//! position; if another node got there first, it reads on and decides again. That one rule gives the exact budget,
//! unrepeated points and results recorded once, on every store, without a lock.

pub mod config;
mod connection;
mod definition;
mod doorbell;
mod error;
mod event;
pub mod exchange;
mod hardware;
mod journal;
mod lease;
mod ledger;
mod line;
mod naming;
mod outbox;
mod report;
mod seal;
mod shared;
pub mod store;
mod study;
mod tenancy;
mod trial;

pub use connection::{Connection, Notify, Patience, persist};
pub use definition::{Definition, Mode, Pruner};
pub use doorbell::Doorbell;
pub use error::{Error, Result};
pub use event::Holder;
pub use hardware::LATENCIES;
pub use lease::Lease;
pub use line::TrialLine;
pub use outbox::Outbox;
pub use report::report;
pub use shared::SharedResult;
pub use study::*;
pub use tenancy::{Eviction, SharedStudy, Tenancy};
pub use trial::{State, Trial};

/// A short random name for something that must differ between processes.
fn token() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}
