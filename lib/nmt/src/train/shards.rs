//! Which rank looks after which weights. Each sums the gradient of its own, keeps the optimiser's state for them
//! alone, and tells the others their new values.

use std::cmp::Reverse;
use std::ops::Range;

use crate::kernels::Buffer;
use crate::model::{ALIGNMENT, BUCKET, Layout};

/// The most floats of a part, unless it is a whole matrix.
const LONGEST_PART: usize = 1 << 16;

/// What a part is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vector,
    /// Some values of a matrix.
    Stretch,
    /// All of a matrix of this shape.
    Matrix([usize; 2]),
}

/// Some values of one tensor. How tensors are cut does not depend on the count of ranks.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its place among all parts.
    pub number: usize,
    /// In a flat buffer.
    pub range: Range<usize>,
    pub kind: Kind,
    pub owner: usize,
    /// Where it starts in a buffer of its owner's parts alone.
    kept: usize,
}

impl Part {
    /// Its place in a buffer of its owner's parts alone.
    pub fn kept(&self) -> Range<usize> {
        self.kept..self.kept + self.range.len()
    }

    /// What it has in each bucket, with the bucket's number.
    pub fn in_buckets(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Range { start, end } = self.range;
        (start / BUCKET..end.div_ceil(BUCKET))
            .map(move |bucket| (bucket, start.max(bucket * BUCKET)..end.min((bucket + 1) * BUCKET)))
    }
}

/// A model's parts, as one rank sees them.
pub struct Shards {
    pub rank: usize,
    pub ranks: usize,
    /// In the order of a flat buffer.
    pub all: Vec<Part>,
    pub own: Vec<Part>,
    /// The floats of a flat buffer.
    pub length: usize,
}

impl Shards {
    /// If it `keeps_matrices`, those inside blocks are not cut.
    pub fn new(layout: &Layout, keeps_matrices: bool, rank: usize, ranks: usize) -> Self {
        let mut all = Vec::new();
        for tensor in &layout.tensors {
            let (kind, step) = match tensor.shape {
                [1, _] => (Kind::Vector, LONGEST_PART),
                shape if keeps_matrices && layout.is_inner_matrix(tensor) => {
                    (Kind::Matrix(shape), usize::MAX)
                }
                _ => (Kind::Stretch, LONGEST_PART),
            };
            for start in tensor.range.clone().step_by(step) {
                let range = start..tensor.range.end.min(start.saturating_add(step));
                all.push(Part { number: all.len(), range, kind, owner: 0, kept: 0 });
            }
        }
        // Whole matrices are dealt first, as they are most of the work. Neighbours go to different ranks, so that
        // all links are busy at any point of the backward pass.
        let mut dealt = Vec::from_iter(&mut all);
        dealt.sort_by_key(|part| Reverse((matches!(part.kind, Kind::Matrix(_)), part.range.len())));
        let mut loads = vec![0; ranks];
        for part in dealt {
            part.owner = (0..ranks).min_by_key(|&rank| loads[rank]).expect("there is a rank");
            loads[part.owner] += part.range.len();
        }
        let mut ends = vec![0; ranks];
        for part in &mut all {
            part.kept = ends[part.owner];
            ends[part.owner] = part.kept().end.next_multiple_of(ALIGNMENT);
        }
        let own = all.iter().filter(|part| part.owner == rank).cloned().collect();
        Self { rank, ranks, all, own, length: layout.length }
    }

    /// The other ranks. Each starts with another, so that they do not all send to one at once.
    pub fn peers(&self) -> impl Iterator<Item = usize> + Clone {
        (1..self.ranks).map(|distance| (self.rank + distance) % self.ranks)
    }

    /// This rank's parts of a flat buffer. For a lone rank that is the flat buffer itself.
    pub fn keep(&self, whole: &[f32]) -> Buffer {
        let end = self.own.last().map_or(0, |last| last.kept().end);
        let mut kept = Buffer::zeroed(end.next_multiple_of(ALIGNMENT));
        self.own.iter().for_each(|part| kept[part.kept()].copy_from_slice(&whole[part.range.clone()]));
        kept
    }

    /// Calls `work` on rayon's threads with each of this rank's parts, its values in the `flat` buffer, and those in
    /// each buffer of the `kept` ones that is not empty.
    pub fn for_own<T: Send, const N: usize>(
        &self,
        flat: &mut [f32],
        kept: [&mut [f32]; N],
        results: &mut [T],
        work: impl Fn(&Part, &mut [f32], [&mut [f32]; N]) -> T + Sync,
    ) {
        if let Some(first) = self.own.first() {
            divide(&self.own, &mut flat[first.range.start..], kept, results, &work);
        }
    }
}

/// The buffers start with the first of `parts`.
fn divide<T: Send, const N: usize>(
    parts: &[Part],
    flat: &mut [f32],
    kept: [&mut [f32]; N],
    results: &mut [T],
    work: &(impl Fn(&Part, &mut [f32], [&mut [f32]; N]) -> T + Sync),
) {
    fn cut(buffer: &mut [f32], middle: usize) -> (&mut [f32], &mut [f32]) {
        buffer.split_at_mut(middle.min(buffer.len()))
    }
    if let [part] = parts {
        let length = part.range.len();
        results[0] = work(part, &mut flat[..length], kept.map(|buffer| cut(buffer, length).0));
        return;
    }
    let (first, second) = parts.split_at(parts.len() / 2);
    let flat = flat.split_at_mut(second[0].range.start - first[0].range.start);
    let results = results.split_at_mut(first.len());
    let mut kept = kept.map(|buffer| cut(buffer, second[0].kept - first[0].kept));
    let of_first = kept.each_mut().map(|halves| std::mem::take(&mut halves.0));
    rayon::join(
        || divide(first, flat.0, of_first, results.0, work),
        || divide(second, flat.1, kept.map(|halves| halves.1), results.1, work),
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Architecture;
    use crate::model::Transformer;

    #[test]
    fn every_weight_has_one_owner_and_the_shares_are_even() {
        let base = Architecture { words: [32_000; 2], depths: [6; 2], ..Architecture::default() };
        let layout = &Transformer::new(base).layout;
        for (ranks, keeps_matrices) in [1, 2, 3, 17, 48].into_iter().flat_map(|n| [(n, false), (n, true)]) {
            let shares = Vec::from_iter((0..ranks).map(|rank| {
                let own = Shards::new(layout, keeps_matrices, rank, ranks).own;
                own.iter().map(|part| part.range.len()).sum::<usize>()
            }));
            assert_eq!(shares.iter().sum::<usize>(), layout.parameters());
            assert!(shares.iter().all(|&share| share <= layout.parameters() / ranks + LONGEST_PART));
        }
    }
}
