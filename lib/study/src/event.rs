//! What a study's log holds. This is the stored format: fields may be added with defaults, but never changed.

use std::time::Duration;

use muster_search::{Metrics, Reports};
use serde::{Deserialize, Serialize};

use crate::{Definition, State, Trial};

/// The version of records and summaries.
pub(crate) const FORMAT: u32 = 2;

/// How the leases of processes that stay are named.
pub(crate) const NODE_LEASE_PREFIX: &str = "node-";

/// The owner of a lease. All trials that one process reserves share its lease.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Holder {
    /// The lease's name in the store.
    pub lease: String,
    /// How long it lasts without renewal.
    pub seconds: f64,
    /// Whether the process stays and ends the lease itself; if not, whoever closes the trial does.
    pub stays: bool,
}

impl Holder {
    /// A new owner.
    pub fn new(duration: Duration, stays: bool) -> Self {
        let prefix = if stays { NODE_LEASE_PREFIX } else { "trial-" };
        Self { lease: format!("{prefix}{}", crate::token()), seconds: duration.as_secs_f64(), stays }
    }

    /// How long the lease lasts without renewal.
    pub(crate) fn duration(&self) -> Duration {
        Duration::try_from_secs_f64(self.seconds).unwrap_or_default()
    }
}

/// One change to a study.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// The study is created, extended or changed. It resumes if it was stopped.
    Defined(Box<Definition>),
    /// The finished trials that lead under a goal that has just changed. The ledger may have forgotten them.
    Recalled(Vec<Trial>),
    /// A node takes a new or a waiting trial.
    Started {
        trial: Trial,
        holder: Holder,
    },
    /// A trial waits for another node: it was handed back, or its lease was `lost`.
    Released {
        number: u64,
        lost: bool,
    },
    Reported {
        number: u64,
        #[serde(flatten)]
        reports: Reports,
    },
    /// A result. It is whole, so that it survives damage to the event that started the trial.
    Finished(Trial),
    /// A result from elsewhere, and what identifies it if the same input is imported again.
    Imported {
        trial: Trial,
        identity: u64,
    },
    /// A trial that `was` failed or pruned waits for another try.
    Requeued {
        trial: Trial,
        was: State,
    },
    /// A client asks the server to time the files of a trial that has these metrics so far.
    Uploaded {
        number: u64,
        file: String,
        metrics: Metrics,
    },
    /// The server's answer: the fields to add to the trial line.
    Measured {
        number: u64,
        file: String,
        answer: muster_formats::jsonl::Object,
    },
    /// The holder of this lease is now the one benchmark server.
    Serving {
        lease: String,
    },
    Stopped,
    /// Every point of the space has been started.
    Exhausted,
    /// The study is closed for good, and goes by this tag.
    Archived {
        tag: String,
    },
}

/// One position of the log: events that happen together.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Record {
    pub format: u32,
    /// Random, so that no two writers' records are equal.
    pub id: String,
    /// The `id` of the record before, as the writer saw it. If a crashed server lost that one, this one is void.
    pub after: Option<String>,
    /// A hash of all earlier records, as the writer read them. A reader who differs must read them again.
    #[serde(default)]
    pub seen: Option<u64>,
    /// The store's time.
    pub at: f64,
    pub events: Vec<Event>,
}
