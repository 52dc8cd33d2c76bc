//! A search that survives its processes, and that any number of them share.
//!
//! A [`Connection`] opens a store: a directory, or with the feature `mongodb` a server. A [`Study`] in it is made from
//! a [`Config`]. Its [`Follower`]s take trials as [`TrialLine`]s, and [`Study::optimize`] does that for a closure.
//!
//! ```
//! use muster_search::{Space, metrics};
//! use muster_study::{Config, Connection, Study, Worker, store::Address};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path().to_path_buf();
//! let mut config = Config::default();
//! config.space = Some(Space::from_shorthand(&["x=-5.0..5"])?);
//! config.max_trials = Some(30);
//!
//! // Any number of processes may run these lines, at once or after a kill. Together they run 30 trials.
//! let connection = Connection::open(Address::Directory(folder), std::sync::Arc::new(|note| eprintln!("{note}")))?;
//! let mut study = Study::join(&connection, "bowl", &config)?;
//! study.optimize(Worker::new("here"), |params| Ok(metrics([("loss", params["x"].as_f64().unwrap().powi(2))])))?;
//!
//! let history = study.history()?;
//! assert_eq!(history.trials.len(), 30);
//! assert!(history.best(study.judge())[0].metrics["loss"].as_f64().unwrap() < 0.01);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A study is a log of events in a [`store::Store`]. A node reads the log to its end, decides, and claims the next
//! position; if another node got there first, it reads on and decides again. That one rule gives the exact budget,
//! unrepeated points and results recorded once, on every store, without a lock.

mod attempt;
mod backoff;
mod checksum;
mod config;
mod connection;
mod definition;
mod error;
mod event;
mod exchange;
mod follower;
mod hardware;
mod journal;
mod lease;
mod ledger;
mod line;
mod naming;
mod outbox;
mod report;
mod shared;
pub mod store;
mod studies;
mod study;
mod trial;
mod wakeup;

pub use attempt::{Attempt, SharedStudy, StopReason};
pub use backoff::Backoff;
pub use config::{Config, LoadMethod, PrunerKind, Role};
pub use connection::{Connection, Patience, persist};
pub use definition::{Definition, Mode, Pruning, WarmStart};
pub use error::{Error, Result};
pub use event::Holder;
pub use exchange::{read_csv, write_csv};
pub use follower::Follower;
pub use hardware::LATENCIES;
pub use lease::Lease;
pub use line::TrialLine;
pub use report::report;
pub use shared::SharedResult;
pub use store::Notify;
pub use studies::Studies;
pub use study::*;
pub use trial::{State, Trial};

/// A short random name for something that must differ between processes.
fn token() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}
