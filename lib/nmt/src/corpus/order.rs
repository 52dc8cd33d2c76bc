//! The order of an epoch as a function, so that it takes no memory and a resumed run can seek in it.

use muster_cpu::mix;

const ROUNDS: u64 = 6;

/// The pair at `place` in a shuffle of `count`: a Feistel network over the next power of four, applied again
/// until its result is below `count`.
pub fn shuffled(place: u64, count: u64, key: u64) -> u64 {
    let half_bits = count.next_power_of_two().ilog2().div_ceil(2);
    let (mask, mut value) = ((1 << half_bits) - 1, place);
    loop {
        let (mut left, mut right) = (value >> half_bits, value & mask);
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ (mix(mix(key, round), right) & mask));
        }
        value = left << half_bits | right;
        if value < count {
            return value;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_comes_once() {
        for count in (1..70).chain([255, 256, 257, 4097]) {
            let mut order = Vec::from_iter((0..count).map(|place| shuffled(place, count, count)));
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count), "{count}");
        }
    }

    #[test]
    fn a_batch_draws_evenly_from_a_sorted_corpus() {
        for key in 0..20 {
            let mut tenths = [0; 10];
            (0..2000).for_each(|place| tenths[(shuffled(place, 100_000, key) / 10_000) as usize] += 1);
            assert!(tenths.iter().all(|count| (140..260).contains(count)), "{tenths:?}");
        }
    }
}
