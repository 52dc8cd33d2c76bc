//! The pairs of one update, and each rank's and thread's share of them.
//!
//! All ranks draw the same batch, from the corpus's entries alone, so they agree without a word between them.
//! Rows are packed and need no padding, so pairs are not sorted by length, and a batch is a fair sample.

use std::ops::Range;

use muster_cpu::mix;
use serde::{Deserialize, Serialize};

use super::stored::Entry;
use super::{Index, order};
use crate::Error;

/// After this many reads the index's pages are given back, or the process would come to hold all of them.
const READS_BETWEEN_RELEASES: usize = 16;

/// How large the batch of all ranks is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchSize {
    /// As near to this many target tokens as whole pairs come.
    TargetTokens(u64),
    /// At least this many source tokens, as in Marian.
    SourceTokens(u64),
    /// This many pairs.
    Pairs(u64),
}

/// How batches are drawn and shared.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    pub size: BatchSize,
    /// The seed of the order, or `None` for the corpus's own.
    pub seed: Option<u64>,
    /// What a source and a target token cost, by which shares are made equal.
    pub work: [u64; 2],
    /// This rank's.
    pub share: Share,
}

/// One of several equal parts of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Which it is, from 0.
    pub number: usize,
    /// How many there are.
    pub count: usize,
}

impl Share {
    /// The only part.
    pub const WHOLE: Self = Self { number: 0, count: 1 };
}

/// How far training has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Whole epochs.
    pub epochs: u64,
    /// Pairs of the next one.
    pub pairs: u64,
}

#[derive(Clone, Copy, Debug)]
struct Drawn {
    number: u64,
    entry: Entry,
    /// The work of the pairs before it, and half its own.
    middle: u64,
    /// Where its ids start in the batch, if it is this rank's.
    ids: usize,
}

/// One update's pairs. Its memory is used again for the next.
#[derive(Debug, Default)]
pub struct Batch {
    drawn: Vec<Drawn>,
    own: Range<usize>,
    /// This rank's stretch of the batch's work.
    own_work: Range<u64>,
    ids: Vec<u32>,
    /// Source and target tokens, over all ranks.
    pub tokens: [u64; 2],
    /// Where the next batch starts.
    pub end: Place,
    /// A hash of the seed and the update, which decides the dropout.
    pub key: u64,
}

impl Batch {
    /// Draws the batch that starts at `place`, and reads this rank's share. An epoch's end ends a batch.
    pub fn draw(&mut self, index: &Index, batching: &Batching, place: Place) -> Result<(), Error> {
        let (count, mut work) = (index.census().pairs, 0);
        self.drawn.clear();
        self.tokens = [0; 2];
        for at in place.pairs..count {
            let number = batching.seed.map_or(at, |seed| order::shuffled(at, count, mix(seed, place.epochs)));
            let entry = index.entry(number);
            let [source, target] = entry.lengths.map(|length| length as u64);
            let is_full = match batching.size {
                BatchSize::TargetTokens(wanted) => self.tokens[1] + target / 2 >= wanted,
                BatchSize::SourceTokens(least) => self.tokens[0] >= least,
                BatchSize::Pairs(wanted) => self.drawn.len() as u64 >= wanted,
            };
            if is_full && !self.drawn.is_empty() {
                break;
            }
            let own_work = source * batching.work[0] + target * batching.work[1];
            self.drawn.push(Drawn { number, entry, middle: work + own_work / 2, ids: 0 });
            (work, self.tokens) = (work + own_work, [self.tokens[0] + source, self.tokens[1] + target]);
            release_at_times(index, self.drawn.len());
        }
        let pairs = place.pairs + self.drawn.len() as u64;
        self.end = if pairs >= count {
            Place { epochs: place.epochs + 1, pairs: 0 }
        } else {
            Place { pairs, ..place }
        };

        self.own_work = part_of(0..work + 1, batching.share);
        self.own = self.pairs_within(&self.own_work);
        self.ids.clear();
        for (reads, drawn) in self.drawn[self.own.clone()].iter_mut().enumerate() {
            release_at_times(index, reads);
            drawn.ids = self.ids.len();
            index.read(drawn.entry, &mut self.ids)?;
        }
        Ok(())
    }

    fn pairs_within(&self, work: &Range<u64>) -> Range<usize> {
        let first_from = |work| self.drawn.partition_point(|drawn| drawn.middle < work);
        first_from(work.start)..first_from(work.end)
    }

    /// A thread's `share` of this rank's pairs: the key of each one's dropout, and its sides.
    pub fn share(&self, share: Share) -> impl Iterator<Item = (u64, [&[u32]; 2])> + Clone {
        self.drawn[self.pairs_within(&part_of(self.own_work.clone(), share))].iter().map(|drawn| {
            let (source, rest) = self.ids[drawn.ids..].split_at(drawn.entry.lengths[0]);
            (mix(self.key, drawn.number), [source, &rest[..drawn.entry.lengths[1]]])
        })
    }
}

fn release_at_times(index: &Index, reads: usize) {
    if reads.is_multiple_of(READS_BETWEEN_RELEASES) {
        index.bytes.release();
    }
}

fn part_of(whole: Range<u64>, Share { number, count }: Share) -> Range<u64> {
    let bound = |part: usize| {
        whole.start + (u128::from(whole.end - whole.start) * part as u128 / count as u128) as u64
    };
    bound(number)..bound(number + 1)
}
