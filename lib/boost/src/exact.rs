//! Fixed-point arithmetic, which makes a sum the same in any order and on any number of ranks.

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

/// The rows that one thread takes at a time in a plain pass.
pub const PASS_ROWS: usize = 1 << 14;
/// The size, in bits, up to which [`round`] and [`small_to_float`] hold.
pub const SMALL_BITS: i32 = 51;
/// Floats near this one are spaced 1 apart, so their low bits are an integer.
const INTEGER_GRID: f64 = (3u64 << SMALL_BITS) as f64;

/// The nearest integer. Unlike a cast, this is one vector instruction on any CPU.
#[inline(always)]
pub fn round(value: f64) -> i64 {
    (value + INTEGER_GRID).to_bits().wrapping_sub(INTEGER_GRID.to_bits()) as i64
}

/// The inverse of [`round`].
#[inline(always)]
pub fn small_to_float(value: i64) -> f64 {
    f64::from_bits(INTEGER_GRID.to_bits().wrapping_add(value as u64)) - INTEGER_GRID
}

/// The same as a cast, from two exact halves, as AVX2 has no instruction for it.
#[inline(always)]
pub fn to_float(value: i64) -> f64 {
    const HIGH_GRID: u64 = 0x4530_0000_8000_0000;
    const LOW_GRID: u64 = 0x4330_0000_0000_0000;
    const BOTH_GRIDS: u64 = 0x4530_0000_8010_0000;
    let (high, low) = ((value as u64 >> 32) ^ HIGH_GRID, (value as u64 & 0xffff_ffff) | LOW_GRID);
    (f64::from_bits(high) - f64::from_bits(BOTH_GRIDS)) + f64::from_bits(low)
}

/// An integer that orders values by size, with infinity and then NaN above all others.
#[inline(always)]
pub fn size_key(value: f64) -> i64 {
    value.abs().to_bits() as i64
}

/// The least `e` for which the value of `size_key` is below 2^e.
#[inline(always)]
pub fn exponent(size_key: i64) -> i32 {
    (size_key >> 52) as i32 - 1022
}

/// The power of two that brings the value of `size_key` just below 2^`bits`. Multiplying by it is exact.
pub fn scale_for(size_key: i64, bits: i32) -> f64 {
    libm::ldexp(1.0, (bits - exponent(size_key)).clamp(-1020, 1020))
}

/// The [`size_key`] of the largest value on any rank.
pub fn largest(values: &[f64], collective: &dyn Collective) -> i64 {
    let largest = |values: &[f64]| values.iter().map(|&value| size_key(value)).fold(0, i64::max);
    collective.reduce(Reduction::Max, values.par_chunks(PASS_ROWS).map(largest).max().unwrap_or(0))
}

/// The least and the greatest of all ranks' values.
pub fn range(values: &[f64], collective: &dyn Collective) -> [f64; 2] {
    let widen = |one: [f64; 2], other: [f64; 2]| [one[0].min(other[0]), one[1].max(other[1])];
    let own = values.iter().map(|&value| [value; 2]).fold([f64::INFINITY, f64::NEG_INFINITY], widen);
    collective.gather(own).into_iter().fold(own, widen)
}

/// The mean of all ranks' values.
pub fn mean(values: &[f64], collective: &dyn Collective) -> f64 {
    let scale = scale_for(largest(values, collective), SMALL_BITS);
    mean_of_terms(values, collective, |value| round(value * scale).into()) / scale
}

/// Each value times a function of its weight, where the largest weight is below 1; and the mean weight then.
fn weigh(
    values: &[f64],
    weights: &[f64],
    factor: fn(f64) -> f64,
    collective: &dyn Collective,
) -> (Vec<f64>, f64) {
    let scale = scale_for(largest(weights, collective), 0);
    let terms = values.iter().zip(weights).map(|(value, weight)| value * factor(weight * scale));
    (terms.collect(), mean(weights, collective) * scale)
}

/// [`mean`], by `weights` if there are any.
pub fn weighted_mean(values: &[f64], weights: Option<&[f64]>, collective: &dyn Collective) -> f64 {
    let Some(weights) = weights else { return mean(values, collective) };
    let (terms, weight) = weigh(values, weights, |weight| weight, collective);
    mean(&terms, collective) / weight
}

/// The root of the mean square of all ranks' values, by `weights` if there are any, even where squares overflow.
pub fn root_mean_square(values: &[f64], weights: Option<&[f64]>, collective: &dyn Collective) -> f64 {
    if let Some(weights) = weights {
        let (terms, weight) = weigh(values, weights, f64::sqrt, collective);
        return root_mean_square(&terms, None, collective) / weight.sqrt();
    }
    // Squares of 44 bits leave room in 128 for a million million rows.
    let scale = scale_for(largest(values, collective), 43);
    mean_of_terms(values, collective, |value| i128::from(round(value * scale)).pow(2)).sqrt() / scale
}

fn mean_of_terms(values: &[f64], collective: &dyn Collective, term: impl Fn(f64) -> i128 + Sync) -> f64 {
    let sum = values
        .par_chunks(PASS_ROWS)
        .map(|values| values.iter().map(|&value| term(value)).sum::<i128>())
        .sum();
    let mut totals = [sum, values.len() as i128];
    collective.sum_wide(&mut totals);
    // Dividing as integers first keeps the mean of equal values exact.
    let [sum, count] = [totals[0], totals[1].max(1)];
    (sum / count) as f64 + (sum % count) as f64 / count as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_collective::Solo;

    #[test]
    fn rounds_to_nearest_and_back() {
        let limit = 1i64 << SMALL_BITS;
        assert_eq!(
            [-2.5, -0.4, 1.5, 2.6, -limit as f64, limit as f64].map(round),
            [-2, 0, 2, 3, -limit, limit]
        );
        assert_eq!([-7, 0, limit].map(small_to_float), [-7.0, 0.0, limit as f64]);
    }

    #[test]
    fn halves_round_as_a_cast_does() {
        let random = (0..1000).map(|at| muster_cpu::mix(1, at) as i64 >> (at % 64));
        random.chain([i64::MIN, i64::MAX, -1, 0]).for_each(|value| assert_eq!(to_float(value), value as f64));
    }

    #[test]
    fn means_hold_in_any_unit() {
        for unit in [2f64.powi(-900), 1.0, 2f64.powi(900)] {
            let values = [1.0, -7.0, 7.0, 1.0].map(|value| value * unit);
            assert_eq!(mean(&values, &Solo), 0.5 * unit);
            assert_eq!(root_mean_square(&values, None, &Solo), 5.0 * unit);
        }
    }
}
