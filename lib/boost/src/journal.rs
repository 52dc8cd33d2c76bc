//! The checkpoint: the trees of each fit so far, under a hash of all that decides them.

use serde::{Deserialize, Serialize};

use crate::model::Tree;
use crate::model::stored::Format;

const FORMAT: Format = Format { name: "checkpoint", magic: b"MUSTER PGBM CHECKPOINT\n", version: 2 };

#[derive(Deserialize)]
struct Stored {
    fingerprint: u64,
    trees: Vec<Tree>,
    /// Version 1 had one fit.
    #[serde(default)]
    others: Vec<(u64, Vec<Tree>)>,
}

/// Fits that were finished or stopped.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Journal(Vec<(u64, Vec<Tree>)>);

impl Journal {
    /// Empty if the file is damaged.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let fits = FORMAT
            .open(bytes)
            .map(|Stored { fingerprint, trees, others }| [vec![(fingerprint, trees)], others].concat());
        Self(fits.unwrap_or_default())
    }

    /// A file of these fits and of the one that is growing.
    pub fn to_bytes(&self, fingerprint: u64, trees: &[Tree]) -> Vec<u8> {
        FORMAT.seal(&(fingerprint, trees, self))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, fingerprint: u64, trees: Vec<Tree>) {
        self.0.push((fingerprint, trees));
    }

    /// Removes the fit that has this fingerprint.
    pub fn take(&mut self, fingerprint: u64) -> Option<Vec<Tree>> {
        self.0.iter().position(|(known, _)| *known == fingerprint).map(|at| self.0.remove(at).1)
    }
}
