//! A set of 64-bit fingerprints that is quick to store and to load.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Those that were loaded stay in the sorted list that they were stored as.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub(crate) struct Fingerprints {
    loaded: Vec<u64>,
    added: BTreeSet<u64>,
}

impl Fingerprints {
    pub fn contains(&self, fingerprint: u64) -> bool {
        self.added.contains(&fingerprint) || self.loaded.binary_search(&fingerprint).is_ok()
    }

    pub fn insert(&mut self, fingerprint: u64) {
        if self.loaded.binary_search(&fingerprint).is_err() {
            self.added.insert(fingerprint);
        }
    }
}

impl From<Vec<u64>> for Fingerprints {
    fn from(loaded: Vec<u64>) -> Self {
        Self { loaded, added: BTreeSet::new() }
    }
}

impl From<Fingerprints> for Vec<u64> {
    fn from(set: Fingerprints) -> Self {
        let mut all = set.loaded;
        all.extend(set.added);
        all.sort();
        all
    }
}
