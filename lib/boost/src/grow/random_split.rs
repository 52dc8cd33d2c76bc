//! Splits a leaf at the best of one random threshold for each feature, as extremely randomised trees do. Many such
//! trees add up to a smooth function.

use super::OpenLeaf;
use super::cut::Cut;
use super::gradients::Sums;
use super::histogram::{Layout, Slot};
use super::split::{Candidate, Search};
use crate::bins::MISSING_BIN;

/// A leaf of a tree with more than `FEW_LEAVES` tries only this share of the features, unless those are few.
const FEATURE_SHARE: f64 = 0.6;
const FEW_LEAVES: usize = 8;
const FEW_FEATURES: usize = 3;

impl Search<'_> {
    /// The share of the features that a leaf tries, in a tree of up to `max_leaves`.
    pub fn random_share(&self, max_leaves: usize) -> f64 {
        if max_leaves > FEW_LEAVES && self.edges.len() > FEW_FEATURES { FEATURE_SHARE } else { 1.0 }
    }

    /// The split of a `leaf` among that `share`, if any is allowed and gains enough.
    pub fn best_of_random<const LANES: usize>(
        &self,
        layout: &Layout,
        histogram: &[[i64; LANES]],
        leaf: &OpenLeaf,
        share: f64,
    ) -> Option<Candidate> {
        let slots = layout.slots.iter().filter(|slot| leaf.stream.chance(2 * slot.feature as u64, share));
        match self.monotone.is_empty() {
            _ if !self.has_rows_to_split(leaf.sums) => None,
            true => self.try_random::<LANES, false>(slots, histogram, leaf),
            false => Self { bounds: leaf.bounds, ..*self }.try_random::<LANES, true>(slots, histogram, leaf),
        }
    }

    fn try_random<'s, const LANES: usize, const BOUNDED: bool>(
        &self,
        slots: impl Iterator<Item = &'s Slot>,
        histogram: &[[i64; LANES]],
        &OpenLeaf { sums: total, stream, .. }: &OpenLeaf,
    ) -> Option<Candidate> {
        let (mut score, mut best) = (0.0, None::<(Cut, Sums)>);
        for &Slot { feature, ref bins } in slots {
            let bins = &histogram[bins.clone()];
            let mut attempt = |bin: usize, leaves_out_missing: bool| {
                let cut = Cut { feature, bin, leaves_out_missing };
                let passing = self.passing(cut, bins);
                let own = self.score::<LANES, BOUNDED>(passing, total, self.direction(feature, bin));
                if own > score {
                    (score, best) = (own, Some((cut, passing)));
                }
            };
            if self.edges[feature].is_categorical {
                (0..bins.len()).for_each(|bin| attempt(bin, false));
                continue;
            }
            let missing = self.packing.unpack(bins[MISSING_BIN]).rows;
            let allowed = self.allowed_bins(bins, missing, total.rows - missing);
            let drawn = stream.bits(2 * feature as u64 + 1).checked_rem(allowed.len() as u64);
            match drawn.map(|drawn| allowed.start + drawn as usize) {
                // With no missing value to learn from, one goes where most rows go.
                Some(bin) if missing == 0 => {
                    attempt(bin, 2 * self.packing.unpack(bins[bin]).rows < total.rows)
                }
                Some(bin) => [false, true].into_iter().for_each(|leaves_out| attempt(bin, leaves_out)),
                None => {}
            }
            if missing > 0 {
                attempt(MISSING_BIN, false);
            }
        }
        let ((cut, passing), gain) = (best?, score - self.unsplit::<BOUNDED>(total));
        (gain > self.min_gain).then(|| Candidate { score, gain, rule: self.rule(cut), passing })
    }
}
