//! The calls that ranks make together.

use std::task::Poll;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// How the ranks' values at one position become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest.
    Max,
}

/// Floats of either width.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Floats<'a> {
    Single(&'a mut [f32]),
    Double(&'a mut [f64]),
}

/// Gives the next parcel of a [trade](Collective::trade) with the rank that it is for, once it is ready; then `None`.
pub type Outbox<'call, 'parcel> = &'call mut dyn FnMut() -> Poll<Option<(usize, &'parcel [u8])>>;

/// What one rank has handed to MPI's collective calls.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Traffic {
    /// How many calls it has made.
    pub calls: u64,
    /// The bytes that it has put in. What crosses a link depends on MPI's algorithm.
    pub bytes: u64,
}

/// One rank's link to the others.
///
/// Every rank makes the same calls in the same order, from the thread that joined the job. A call
/// returns once all ranks have made it, and cannot fail: a broken link ends the job.
pub trait Collective {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn size(&self) -> usize;

    /// Reduces `values` in place, position by position. All ranks give the same length.
    fn all_reduce(&self, reduction: Reduction, values: &mut [i64]);

    /// Sums `values` in place, position by position. All ranks give the same type and length.
    fn sum_floats(&self, values: Floats<'_>);

    /// Every rank's bytes, in rank order. Their lengths may differ.
    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>>;

    /// The same, in one exchange if no rank has more than `usual` bytes. All ranks give the same `usual`.
    fn all_gather_about(&self, bytes: &[u8], _usual: usize) -> Vec<Vec<u8>> {
        self.all_gather(bytes)
    }

    /// Whether calls are so cheap that all ranks had best sum everything, rather than each a share.
    fn is_close(&self) -> bool {
        true
    }

    /// Sums `values` position by position, and gives each rank only its stretch of the sums, in `own`.
    /// `lengths` has the stretches' lengths in rank order, each below 2^31, and is the same on all ranks.
    fn scatter_sums(&self, values: &[i64], lengths: &[usize], own: &mut [i64]) {
        let mut sums = values.to_vec();
        self.all_reduce(Reduction::Sum, &mut sums);
        own.copy_from_slice(&sums[lengths[..self.rank()].iter().sum()..][..own.len()]);
    }

    /// Gives all ranks rank 0's `bytes`. All give the same length.
    fn broadcast(&self, bytes: &mut [u8]) {
        let own = if self.rank() == 0 { &*bytes } else { &[] };
        bytes.copy_from_slice(&self.all_gather(own)[0]);
    }

    /// Sends each parcel of `outbox` to its rank, and fills each of `inbox` from its rank, with all in flight at once.
    /// Two ranks list what passes between them in the same order and with the same lengths, each below 2^31.
    /// It leaves the cores to other threads while `is_computing`. Unparking this thread makes it ask again.
    fn trade(&self, outbox: Outbox<'_, '_>, inbox: Vec<(usize, &mut [u8])>, is_computing: &dyn Fn() -> bool);
}

impl dyn Collective + '_ {
    /// Every rank's value, in rank order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        self.gather_about(value, 56)
    }

    /// The same, in one exchange if no rank's value is encoded in more than `usual` bytes.
    pub fn gather_about<T: Serialize + DeserializeOwned>(&self, value: T, usual: usize) -> Vec<T> {
        if self.size() == 1 {
            return vec![value];
        }
        let bytes = rmp_serde::to_vec(&value).expect("plain data can be encoded");
        let decode = |bytes: Vec<u8>| rmp_serde::from_slice(&bytes).expect("all ranks run the same version");
        self.all_gather_about(&bytes, usual).into_iter().map(decode).collect()
    }

    /// Gives each rank the one of `values` at its number, and returns what each had for this one.
    pub fn deal<T: Serialize + DeserializeOwned>(&self, mut values: Vec<T>) -> Vec<T> {
        const LONGEST_PARCEL: usize = 1 << 30;
        let own = values.remove(self.rank());
        let others = (0..self.size()).filter(|&rank| rank != self.rank());
        let encode = |value: &T| rmp_serde::to_vec(value).expect("plain data can be encoded");
        let sent = Vec::from_iter(others.clone().zip(values.iter().map(encode)));
        let mut lengths = vec![0; self.size()];
        sent.iter().for_each(|(rank, bytes)| lengths[*rank] = bytes.len());
        let lengths = self.gather(lengths);
        let mut received = Vec::from_iter(others.map(|rank| (rank, vec![0; lengths[rank][self.rank()]])));
        let mut parcels =
            sent.iter().flat_map(|(rank, bytes)| bytes.chunks(LONGEST_PARCEL).map(|part| (*rank, part)));
        let rooms = received
            .iter_mut()
            .flat_map(|(rank, bytes)| bytes.chunks_mut(LONGEST_PARCEL).map(|part| (*rank, part)));
        self.trade(&mut || Poll::Ready(parcels.next()), rooms.collect(), &|| false);
        let decode =
            |(_, bytes): (_, Vec<u8>)| rmp_serde::from_slice(&bytes).expect("all ranks run the same version");
        let mut dealt = Vec::from_iter(received.into_iter().map(decode));
        dealt.insert(self.rank(), own);
        dealt
    }

    /// The reduction of one value from each rank.
    pub fn reduce(&self, reduction: Reduction, value: i64) -> i64 {
        let mut values = [value];
        self.all_reduce(reduction, &mut values);
        values[0]
    }

    /// Whether any rank says yes.
    pub fn any(&self, yes: bool) -> bool {
        self.reduce(Reduction::Max, yes.into()) != 0
    }

    /// Sums 128-bit integers in place, exactly.
    pub fn sum_wide(&self, values: &mut [i128]) {
        // Limbs this narrow leave room for the carries of a million ranks.
        const LIMB_BITS: u32 = 43;
        const LIMB: i128 = (1 << LIMB_BITS) - 1;
        let split = |value: &i128| [value & LIMB, (value >> LIMB_BITS) & LIMB, value >> (2 * LIMB_BITS)];
        let mut limbs: Vec<i64> = values.iter().flat_map(split).map(|limb| limb as i64).collect();
        self.all_reduce(Reduction::Sum, &mut limbs);
        for (value, limbs) in values.iter_mut().zip(limbs.chunks_exact(3)) {
            *value = limbs.iter().rev().fold(0, |high, &limb| (high << LIMB_BITS) + i128::from(limb));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stands for three ranks that all hold the same values.
    struct Triplets;

    impl Collective for Triplets {
        fn rank(&self) -> usize {
            0
        }

        fn size(&self) -> usize {
            3
        }

        fn all_reduce(&self, reduction: Reduction, values: &mut [i64]) {
            if reduction == Reduction::Sum {
                values.iter_mut().for_each(|value| *value *= 3);
            }
        }

        fn sum_floats(&self, values: Floats<'_>) {
            match values {
                Floats::Single(values) => values.iter_mut().for_each(|value| *value *= 3.0),
                Floats::Double(values) => values.iter_mut().for_each(|value| *value *= 3.0),
            }
        }

        fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
            vec![bytes.to_vec(); 3]
        }

        fn trade(&self, _: Outbox<'_, '_>, _: Vec<(usize, &mut [u8])>, _: &dyn Fn() -> bool) {
            unreachable!("ranks that hold the same values have nothing to trade");
        }
    }

    #[test]
    fn wide_sums_carry_between_limbs() {
        let terms = [0, -1, (1 << 43) - 1, (1 << 124) - 1, -(1 << 124) + 12_345];
        let mut sums = terms;
        (&Triplets as &dyn Collective).sum_wide(&mut sums);
        assert_eq!(sums, terms.map(|term| 3 * term));
    }

    #[test]
    fn gathered_values_keep_infinities() {
        let value = (String::from("a"), f64::NEG_INFINITY);
        assert_eq!((&Triplets as &dyn Collective).gather(value.clone()), vec![value; 3]);
    }
}
