//! Whether the rows that judge a model are among those that it was trained on.
//!
//! A table of few distinct cells repeats its rows by chance. So only a training row that is unique counts,
//! and only where such rows come back far more often than training's own repeats foretell.

use std::collections::HashSet;

use crate::Rows;
use crate::random::{Purpose, Stream};

/// So many rows may have been seen, as a share: they cannot hide much.
const HARMLESS: f64 = 0.1;
/// The multiple of the share by chance that is still taken for chance.
const LEEWAY: f64 = 2.0;
/// So few targets make no row unique: a table of counts has each of them once for any features.
const FEW_TARGETS: usize = 32;

/// Rows, each as a hash of its features and the bits of its target.
#[derive(Default)]
pub struct Marks(Vec<(u64, u64)>);

impl Marks {
    /// Adds those of the `rows` that have weight.
    pub fn add(&mut self, rows: &Rows) {
        let mut hashes = vec![Stream::new(0, Purpose::Fingerprint); rows.count()];
        for feature in 0..rows.features() {
            for (hash, value) in hashes.iter_mut().zip(rows.whole_values(feature, &rows.handles)) {
                *hash = hash.fork(bits_of(value));
            }
        }
        let counted = (0..rows.count()).filter(|&row| rows.weight(row) > 0.0);
        self.0.extend(counted.map(|row| (hashes[row].key(), bits_of(rows.targets[row]))));
    }

    /// How many of these rows `training` has too, if that is no chance and enough to matter.
    pub fn seen_in(mut self, mut training: Self) -> Option<usize> {
        let rows = self.0.len() as f64;
        self.0.sort_unstable();
        training.0.sort_unstable();
        let mut targets = HashSet::new();
        let has_many = training.0.iter().any(|mark| targets.insert(mark.1) && targets.len() > FEW_TARGETS);
        let (mut pairs, mut hits) = (0.0, 0.0);
        for like in training.0.chunk_by(|one, other| if has_many { one == other } else { one.0 == other.0 }) {
            pairs += f64::from(like.len() == 2);
            hits += f64::from(like.len() == 1 && self.0.binary_search(&like[0]).is_ok());
        }
        // Good and Turing: a new row meets a unique one as often as training's own rows made pairs.
        let by_chance = 2.0 * pairs / training.0.len() as f64;
        (hits / rows > HARMLESS + LEEWAY * by_chance)
            .then(|| self.0.iter().filter(|mark| training.0.binary_search(mark).is_ok()).count())
    }
}

/// The same for both zeros, and for all gaps.
fn bits_of(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}
