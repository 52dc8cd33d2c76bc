//! Weighted quantiles of rows on all ranks, by radix selection: a few sums of counts, and no row moves.

use muster_collective::{Collective, Reduction};

use crate::exact;

const DIGIT_BITS: u32 = 8;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Weights as integers whose sum over any table fits.
pub fn whole_weights(weights: &[f64], collective: &dyn Collective) -> Vec<i64> {
    let unit = whole_unit(weights, collective);
    weights.iter().map(|weight| exact::round(weight * unit).max(1)).collect()
}

/// What a weight of 1 becomes among [`whole_weights`].
pub fn whole_unit(weights: &[f64], collective: &dyn Collective) -> f64 {
    exact::scale_for(exact::largest(weights, collective), 26)
}

/// Puts floats in the order of unsigned integers.
#[inline]
pub fn key_of(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

#[inline]
pub fn value_of(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// The least of `values` that has the share `level` of the weight at or below it.
pub fn quantile(values: &[f64], weights: Option<&[f64]>, level: f64, collective: &dyn Collective) -> f64 {
    let weights = weights.map(|weights| whole_weights(weights, collective));
    let rows = values
        .iter()
        .enumerate()
        .map(|(row, &value)| (0, value, weights.as_ref().map_or(1, |weights| weights[row])));
    quantiles(rows, 1, level, collective)[0]
}

/// The same for each of `groups`, from each row's group, value and weight. An empty group's is 0.
pub fn quantiles(
    rows: impl Iterator<Item = (u16, f64, i64)>,
    groups: usize,
    level: f64,
    collective: &dyn Collective,
) -> Vec<f64> {
    let mut rows: Vec<(u16, u64, i64)> =
        rows.map(|(group, value, weight)| (group, key_of(value), weight)).collect();
    // For each group, the digits found so far, and the weight that must still be passed among the rows with those.
    let (mut keys, mut to_pass) = (vec![0u64; groups], vec![0i64; groups]);
    for round in 0..u64::BITS / DIGIT_BITS {
        let (shift, mut counts) = (u64::BITS - DIGIT_BITS * (round + 1), vec![0; groups * DIGITS]);
        rows.iter().for_each(|&(group, key, weight)| {
            counts[usize::from(group) * DIGITS + (key >> shift) as usize % DIGITS] += weight
        });
        collective.all_reduce(Reduction::Sum, &mut counts);
        for ((key, to_pass), counts) in keys.iter_mut().zip(&mut to_pass).zip(counts.chunks_exact(DIGITS)) {
            if round == 0 {
                let total: i64 = counts.iter().sum();
                *to_pass = ((level * total as f64).ceil() as i64).max(1).min(total);
            }
            let mut digit = 0;
            while *to_pass > counts[digit] {
                (*to_pass, digit) = (*to_pass - counts[digit], digit + 1);
            }
            *key |= (digit as u64) << shift;
        }
        rows.retain(|&(group, key, _)| key >> shift == keys[usize::from(group)] >> shift);
    }
    keys.into_iter().zip(to_pass).map(|(key, weight)| if weight == 0 { 0.0 } else { value_of(key) }).collect()
}

#[cfg(test)]
mod tests {
    use muster_collective::Solo;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_weighted_quantile_is_that_of_the_repeated_values(
            rows in prop::collection::vec((prop_oneof![-1e300..1e300, -3.0..3.0, Just(0.0)], 1..4usize), 1..50),
            level in 0.01..0.99f64,
        ) {
            let mut repeated = Vec::from_iter(rows.iter().flat_map(|&(value, count)| vec![value; count]));
            repeated.sort_by(f64::total_cmp);
            let (values, weights): (Vec<f64>, Vec<f64>) = rows.iter().map(|&(value, count)| (value, count as f64)).unzip();
            let expected = repeated[(level * repeated.len() as f64).ceil() as usize - 1];
            prop_assert_eq!(quantile(&values, Some(&weights), level, &Solo), expected);
            prop_assert_eq!(quantile(&repeated, None, level, &Solo), expected);
        }
    }
}
