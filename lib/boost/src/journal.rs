//! The checkpoint: the trees of each fit so far, under a hash of all that decides them.

use serde::Deserialize;

use crate::bins::Binning;
use crate::model::Tree;
use crate::model::stored::Format;

const FORMAT: Format = Format { name: "checkpoint", magic: b"MUSTER PGBM CHECKPOINT\n", version: 3 };

#[derive(Deserialize)]
struct Stored {
    fingerprint: u64,
    trees: Vec<Tree>,
    /// Version 1 had one fit.
    #[serde(default)]
    others: Vec<(u64, Vec<Tree>)>,
    /// Absent up to version 2.
    #[serde(default)]
    binning: Option<Binning>,
}

/// Fits that were finished or stopped.
pub struct Journal {
    fits: Vec<(u64, Vec<Tree>)>,
    /// That of their trees, and so of all that follow.
    pub binning: Binning,
}

impl Default for Journal {
    fn default() -> Self {
        Self { fits: Vec::new(), binning: Binning::WithCodes }
    }
}

impl Journal {
    /// Empty if the file is damaged.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let open = |Stored { fingerprint, trees, others, binning }| Self {
            fits: [vec![(fingerprint, trees)], others].concat(),
            binning: binning.unwrap_or(Binning::Quantiles),
        };
        FORMAT.open(bytes).map(open).unwrap_or_default()
    }

    /// A file of these fits and of the one that is growing.
    pub fn to_bytes(&self, fingerprint: u64, trees: &[Tree]) -> Vec<u8> {
        FORMAT.seal(&(fingerprint, trees, &self.fits, Some(self.binning)))
    }

    pub fn is_empty(&self) -> bool {
        self.fits.is_empty()
    }

    pub fn add(&mut self, fingerprint: u64, trees: Vec<Tree>) {
        self.fits.push((fingerprint, trees));
    }

    /// Removes the fit that has this fingerprint.
    pub fn take(&mut self, fingerprint: u64) -> Option<Vec<Tree>> {
        self.fits.iter().position(|(known, _)| *known == fingerprint).map(|at| self.fits.remove(at).1)
    }
}
