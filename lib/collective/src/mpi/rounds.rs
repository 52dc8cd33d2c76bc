//! Collectives made of messages, as MPI's own either spin or, in their non-blocking form, go through one rank.
//!
//! The ranks stand in a circle, and each owns one stretch of a buffer. In every round a rank sends to the one at some
//! distance ahead and hears from the one as far behind, and the distance halves. For any count of ranks that takes
//! ⌈log₂ ranks⌉ rounds, in which a rank sends each other rank's stretch once. Gathering is the same backwards.

use std::iter;
use std::ops::Range;

/// One rank's messages. Either side of a swap has two parts, as stretches may wrap around the buffer's end.
pub trait Messages<T> {
    /// This rank's number, and the count of ranks.
    fn place(&self) -> (usize, usize);

    /// Sends the parts that are not empty to one rank, while it receives those of another.
    fn swap(&self, sent: (usize, [&[T]; 2]), received: (usize, [&mut [T]; 2]));
}

/// How a buffer is divided among the ranks, in rank order.
pub struct Stretches {
    /// Where each starts, and then where the last ends.
    bounds: Vec<usize>,
}

impl Stretches {
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let ends = lengths.into_iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Self { bounds: iter::once(0).chain(ends).collect() }
    }

    /// `length` values, divided as evenly as they can be.
    pub fn even(length: usize, ranks: usize) -> Self {
        Self { bounds: (0..=ranks).map(|rank| length * rank / ranks).collect() }
    }

    pub fn total(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    pub fn of(&self, rank: usize) -> Range<usize> {
        self.bounds[rank]..self.bounds[rank + 1]
    }

    /// Those of `count` ranks from `first` on, around the circle.
    fn around(&self, first: usize, count: usize) -> [Range<usize>; 2] {
        let ranks = self.bounds.len() - 1;
        let parts = [
            self.bounds[first]..self.bounds[ranks.min(first + count)],
            0..self.bounds[(first + count).saturating_sub(ranks)],
        ];
        // An empty range within another would count as overlapping it.
        parts.map(|part| if part.is_empty() { 0..0 } else { part })
    }
}

/// For each round of a reduction: the rank ahead, the rank behind, and how many stretches are sent.
fn rounds((rank, ranks): (usize, usize)) -> Vec<[usize; 3]> {
    let reaches = iter::successors(Some(ranks), |reach| Some(reach.div_ceil(2)));
    let round = |reach: usize| {
        let distance = reach.div_ceil(2);
        [(rank + distance) % ranks, (rank + ranks - distance) % ranks, reach - distance]
    };
    reaches.take_while(|&reach| reach > 1).map(round).collect()
}

/// Leaves the reduction over all ranks in this rank's own stretch of `values`, and partial ones in the rest.
pub fn reduce<T: Copy + Default>(
    link: &impl Messages<T>,
    (values, stretches): (&mut [T], &Stretches),
    terms: &mut Vec<T>,
    combine: impl Fn(T, T) -> T,
) {
    for [ahead, behind, count] in rounds(link.place()) {
        let [head, tail] = stretches.around(link.place().0, count);
        terms.resize(terms.len().max(head.len() + tail.len()), T::default());
        let (for_head, for_tail) = terms[..head.len() + tail.len()].split_at_mut(head.len());
        let sent = stretches.around(ahead, count).map(|part| &values[part]);
        link.swap((ahead, sent), (behind, [for_head, for_tail]));
        for (part, terms) in [(head, for_head), (tail, for_tail)] {
            values[part].iter_mut().zip(terms).for_each(|(value, term)| *value = combine(*value, *term));
        }
    }
}

/// Fills each other rank's stretch of `values` with what that rank has there.
pub fn gather<T>(link: &impl Messages<T>, (values, stretches): (&mut [T], &Stretches)) {
    for [ahead, behind, count] in rounds(link.place()).into_iter().rev() {
        let ([a, b], [c, d]) = (stretches.around(link.place().0, count), stretches.around(ahead, count));
        let [a, b, c, d] = values.get_disjoint_mut([a, b, c, d]).expect("they are different ranks'");
        link.swap((behind, [a, b]), (ahead, [c, d]));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::mpsc::{Receiver, Sender, channel};

    use super::*;

    struct Wires {
        rank: usize,
        to: Vec<Sender<Vec<u64>>>,
        from: Vec<Receiver<Vec<u64>>>,
        sent: Cell<usize>,
    }

    impl Messages<u64> for Wires {
        fn place(&self) -> (usize, usize) {
            (self.rank, self.to.len())
        }

        fn swap(&self, (to, sent): (usize, [&[u64]; 2]), (from, received): (usize, [&mut [u64]; 2])) {
            for part in sent.into_iter().filter(|part| !part.is_empty()) {
                self.sent.set(self.sent.get() + part.len());
                self.to[to].send(part.to_vec()).unwrap();
            }
            for part in received.into_iter().filter(|part| !part.is_empty()) {
                part.copy_from_slice(&self.from[from].recv().unwrap());
            }
        }
    }

    fn wired(ranks: usize) -> Vec<Wires> {
        let unwired = |rank| Wires { rank, to: Vec::new(), from: Vec::new(), sent: Cell::new(0) };
        let mut all = Vec::from_iter((0..ranks).map(unwired));
        for (from, to) in (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to))) {
            let (sender, receiver) = channel();
            all[from].to.push(sender);
            all[to].from.push(receiver);
        }
        all
    }

    #[test]
    fn every_term_counts_once_and_no_more_is_sent_than_must_be() {
        for ranks in 1..=17 {
            let uneven = Stretches::new((0..ranks).map(|rank| rank * 5 % 3));
            for stretches in &[uneven, Stretches::even(2, ranks), Stretches::even(40, ranks)] {
                let play = |link: Wires| {
                    let terms = |factor: u64| (1..=stretches.total() as u64).map(move |at| at * factor);
                    let mut values = Vec::from_iter(terms(1 << link.rank));
                    reduce(&link, (&mut values, stretches), &mut Vec::new(), |a, b| a + b);
                    assert_eq!(link.sent.get(), values.len() - stretches.of(link.rank).len());
                    gather(&link, (&mut values, stretches));
                    assert_eq!(values, Vec::from_iter(terms((1 << ranks) - 1)));
                };
                std::thread::scope(|scope| {
                    wired(ranks).into_iter().for_each(|link| _ = scope.spawn(move || play(link)));
                });
            }
        }
    }
}
