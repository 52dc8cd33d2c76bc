//! The distribution of a tensor's values, in memory that does not grow with the samples.
//!
//! A value's bin is the top of its float bits. So bins are 1.6% to 3% wide at any magnitude, no range has to be known
//! beforehand, and the counts do not depend on the order of the samples.

use serde::{Deserialize, Serialize};

/// The bits of a float that are dropped, which leaves the sign, the exponent and five more.
const DROPPED: u32 = 18;
const BINS: usize = 1 << (32 - DROPPED);

/// A histogram that is being filled.
pub struct Tally {
    counts: Box<[u64; BINS]>,
    extremes: [f32; 2],
    summed_extremes: [f64; 2],
    samples: u64,
}

impl Default for Tally {
    fn default() -> Self {
        let counts = vec![0; BINS].try_into().expect("it has this length");
        Self { counts, extremes: [0.0; 2], summed_extremes: [0.0; 2], samples: 0 }
    }
}

impl Tally {
    /// Adds one sample's values.
    pub fn add(&mut self, values: &[f32]) {
        // Half of a Relu's output is zero, and adding to one counter would make each value wait for the last.
        let mut kept = [0; 256];
        for chunk in values.chunks(kept.len()) {
            let mut count = 0;
            for &value in chunk {
                kept[count % kept.len()] = value.to_bits() >> DROPPED;
                count += usize::from(value != 0.0);
            }
            kept[..count].iter().for_each(|&bin| self.counts[bin as usize % BINS] += 1);
            self.counts[0] += (chunk.len() - count) as u64;
        }
        let [low, high] = extremes(values);
        self.extremes = [self.extremes[0].min(low), self.extremes[1].max(high)];
        self.summed_extremes[0] += f64::from(low);
        self.summed_extremes[1] += f64::from(high);
        self.samples += 1;
    }

    /// `None` if there was no value, or one that is not finite.
    pub fn finish(&self) -> Option<Histogram> {
        let ascending = (BINS / 2..BINS).rev().chain(0..BINS / 2);
        let bins: Vec<(u16, u64)> =
            ascending.map(|bin| (bin as u16, self.counts[bin])).filter(|bin| bin.1 > 0).collect();
        let is_finite = |&(bin, _): &(u16, u64)| f32::from_bits(u32::from(bin) << DROPPED).is_finite();
        (!bins.is_empty() && bins.iter().all(is_finite)).then(|| Histogram {
            bins,
            extremes: self.extremes,
            mean_extremes: self.summed_extremes.map(|sum| (sum / self.samples as f64) as f32),
        })
    }
}

/// The least and the greatest of `values` and zero.
pub fn extremes(values: &[f32]) -> [f32; 2] {
    const LANES: usize = 16;
    let (mut lows, mut highs) = ([0.0_f32; LANES], [0.0_f32; LANES]);
    let (whole, rest) = values.as_chunks::<LANES>();
    for chunk in whole {
        for lane in 0..LANES {
            lows[lane] = if chunk[lane] < lows[lane] { chunk[lane] } else { lows[lane] };
            highs[lane] = if chunk[lane] > highs[lane] { chunk[lane] } else { highs[lane] };
        }
    }
    [
        lows.iter().chain(rest).copied().fold(0.0, f32::min),
        highs.iter().chain(rest).copied().fold(0.0, f32::max),
    ]
}

/// What calibration saw of one tensor. Every range holds zero, which must have a code of its own.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Histogram {
    /// The bins that are not empty, from the lowest values up, with their counts.
    bins: Vec<(u16, u64)>,
    pub extremes: [f32; 2],
    pub mean_extremes: [f32; 2],
}

impl Histogram {
    pub fn count(&self) -> f64 {
        self.bins.iter().map(|&(_, count)| count as f64).sum()
    }

    /// Each bin's lower and upper edge, and its count.
    pub fn bins(&self) -> impl DoubleEndedIterator<Item = ([f64; 2], f64)> {
        self.bins.iter().map(|&(bin, count)| {
            let first = u32::from(bin) << DROPPED;
            let [near, far] = [first, first | ((1 << DROPPED) - 1)]
                .map(|bits| f64::from(f32::from_bits(bits).max(self.extremes[0]).min(self.extremes[1])));
            ([near.min(far), near.max(far)], count as f64)
        })
    }

    /// The range that leaves out `share` of the values at each end.
    pub fn without_outliers(&self, share: f64) -> [f32; 2] {
        fn edge(bins: impl Iterator<Item = ([f64; 2], f64)>, mut skipped: f64) -> f32 {
            for ([outer, inner], count) in bins {
                if skipped < count {
                    return (outer + (inner - outer) * skipped / count) as f32;
                }
                skipped -= count;
            }
            0.0
        }
        let skipped = share * self.count();
        let from_top = self.bins().rev().map(|([low, high], count)| ([high, low], count));
        [edge(self.bins(), skipped).min(0.0), edge(from_top, skipped).max(0.0)]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(samples: &[&[f32]]) -> Option<Histogram> {
        let mut tally = Tally::default();
        samples.iter().for_each(|sample| tally.add(sample));
        tally.finish()
    }

    #[test]
    fn it_keeps_extremes_and_refuses_what_is_not_finite() {
        let histogram = of(&[&[-1.0, 0.0, 2.0], &[-3.0, 8.0]]).unwrap();
        assert_eq!((histogram.extremes, histogram.mean_extremes), ([-3.0, 8.0], [-2.0, 5.0]));
        assert_eq!((histogram.without_outliers(0.0), histogram.count()), ([-3.0, 8.0], 5.0));
        for odd in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert_eq!(of(&[&[1.0, odd]]), None);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn quantiles_are_those_of_sorting_within_a_bin(
            mut values in prop::collection::vec(-1.0_f32..1.0, 200..600), power in -20..20, share in 0.0..0.2,
        ) {
            values.iter_mut().for_each(|value| *value *= 10_f32.powi(power));
            let found = of(&[&values]).unwrap().without_outliers(share);
            values.sort_by(f32::total_cmp);
            let skipped = (share * values.len() as f64) as usize;
            for (found, exact) in found.into_iter().zip([values[skipped], values[values.len() - 1 - skipped]]) {
                prop_assert!((found / exact - 1.0).abs() <= 1.0 / 32.0, "{found} for {exact}");
            }
        }
    }
}
