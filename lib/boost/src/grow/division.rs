//! Which rank searches which features.
//!
//! Ranks that share memory all sum and search everything. Across a network, each gets the sums of only its own
//! features, which halves the traffic and divides the search; they then exchange their best splits.

use std::ops::Range;

use muster_collective::{Collective, Reduction};

use super::gradients::Sums;
use super::histogram::{Layout, Slot};
use super::split::Candidate;

/// The most integers of the histograms that are summed in one call.
const MOST_IN_CALL: usize = 1 << 22;
/// The bytes of an encoded split on a threshold, with some to spare.
const CANDIDATE_BYTES: usize = 72;

pub struct Division<'a> {
    collective: &'a dyn Collective,
    /// The features that this rank searches. Its histograms hold only their bins.
    pub own: Layout,
    /// Each rank's stretch of a whole histogram; none if all have all.
    stretches: Vec<Range<usize>>,
}

impl<'a> Division<'a> {
    pub fn new(layout: &Layout, lanes: usize, collective: &'a dyn Collective) -> Self {
        if collective.is_close() {
            return Self { collective, own: Layout { slots: layout.slots.clone() }, stretches: Vec::new() };
        }
        // Rank 0 always has the first feature.
        let first_slot = |rank| {
            layout.slots.partition_point(|slot| slot.bins.start * collective.size() < rank * layout.bins())
        };
        let first_bin =
            |rank| layout.slots.get(first_slot(rank)).map_or(layout.bins(), |slot| slot.bins.start);
        let (rank, start) = (collective.rank(), first_bin(collective.rank()));
        let moved = |slot: &Slot| Slot {
            feature: slot.feature,
            bins: slot.bins.start - start..slot.bins.end - start,
        };
        Self {
            collective,
            own: Layout {
                slots: layout.slots[first_slot(rank)..first_slot(rank + 1)].iter().map(moved).collect(),
            },
            stretches: (0..collective.size())
                .map(|rank| first_bin(rank) * lanes..first_bin(rank + 1) * lanes)
                .collect(),
        }
    }

    /// How many leaves to divide at once, when the tree has room for `splits` more. Each call costs a round trip,
    /// and the best half of the leaves that could still be split nearly always are.
    pub fn batch(&self, splits: usize) -> usize {
        self.stretches.last().map_or(1, |last| splits.div_ceil(2).min(MOST_IN_CALL / last.end).max(1))
    }

    /// Turns this rank's `histograms` of all features into all ranks' sums of its own.
    pub fn sum(&self, histograms: &mut [Vec<i64>]) {
        if self.stretches.is_empty() {
            return histograms
                .iter_mut()
                .for_each(|histogram| self.collective.all_reduce(Reduction::Sum, histogram));
        }
        let mut terms = Vec::with_capacity(histograms.iter().map(Vec::len).sum());
        for stretch in &self.stretches {
            histograms.iter().for_each(|histogram| terms.extend_from_slice(&histogram[stretch.clone()]));
        }
        let lengths = Vec::from_iter(self.stretches.iter().map(|stretch| stretch.len() * histograms.len()));
        let (rank, length) = (self.collective.rank(), self.stretches[self.collective.rank()].len());
        let mut sums = vec![0; lengths[rank]];
        self.collective.scatter_sums(&terms, &lengths, &mut sums);
        for (at, histogram) in histograms.iter_mut().enumerate() {
            *histogram = sums[at * length..][..length].to_vec();
        }
    }

    /// The sums of all rows, which only a rank with a feature can tell from its histogram.
    pub fn total(&self, own: Option<Sums>) -> Sums {
        let known =
            if self.stretches.iter().any(Range::is_empty) { self.collective.gather(own)[0] } else { own };
        known.expect("a tree has a feature")
    }

    /// For each leaf, the best of the ranks' splits. Ties go to the first feature, as on one rank.
    pub fn best(&self, own: Vec<Option<Candidate>>) -> Vec<Option<Candidate>> {
        if self.stretches.is_empty() {
            return own;
        }
        let score = |candidate: &Option<Candidate>| candidate.as_ref().map(|candidate| candidate.score);
        let better = |(first, second)| if score(&second) > score(&first) { second } else { first };
        let usual = CANDIDATE_BYTES * own.len();
        let all = self.collective.gather_about(own, usual).into_iter();
        all.reduce(|best, more| best.into_iter().zip(more).map(better).collect()).unwrap_or_default()
    }
}
