//! Kernels are written once, over [`Isa`], and [`muster_cpu::dispatch`] compiles each for every instruction set.
//! They work on words: 64 consecutive rows, of which a `u64` selects some.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

/// The rows of a word.
pub const WORD: usize = 64;

/// The operations on a word that compilers do not vectorise well. The bodies here are the portable ones.
pub trait Isa: Copy {
    /// The rows whose code lies from `low` to `high`.
    #[inline(always)]
    fn within(self, codes: &[u8; WORD], low: u8, high: u8) -> u64 {
        rows_where(codes, |code| code.wrapping_sub(low) <= high - low)
    }

    /// Sets the labels of `rows` to `label`.
    #[inline(always)]
    fn paint(self, labels: &mut [u16; WORD], rows: u64, label: u16) {
        positions(rows).for_each(|row| labels[row] = label);
    }

    /// Writes the numbers of `rows`, counted from `first`, to the start of `out`. The rest may be overwritten.
    #[inline(always)]
    fn list(self, mut rows: u64, first: u32, out: &mut [u32; WORD]) {
        // Eight at a time, wanted or not, as the end of a shorter loop cannot be predicted.
        for group in out.as_chunks_mut::<8>().0 {
            for number in group {
                *number = first.wrapping_add(rows.trailing_zeros());
                rows &= rows.wrapping_sub(1);
            }
            if rows == 0 {
                break;
            }
        }
    }
}

impl Isa for muster_cpu::Portable {}

/// The rows of a word whose value passes `test`.
#[inline(always)]
pub fn rows_where<T: Copy>(values: &[T; WORD], test: impl Fn(T) -> bool) -> u64 {
    /// Moves the lowest bit of each byte into the top byte.
    const GATHER_BITS: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; WORD];
    for (flag, &value) in flags.iter_mut().zip(values) {
        *flag = u8::from(test(value));
    }
    let byte = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(GATHER_BITS) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |rows, flags| rows << 8 | byte(flags))
}

/// The positions of the set bits, in ascending order.
#[inline(always)]
pub fn positions(mut rows: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (rows != 0).then_some(rows.trailing_zeros() as usize);
        rows &= rows.wrapping_sub(1);
        position
    })
}

/// Asks for `values[index]` to be cached. Any index is allowed.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    x86::prefetch(values.as_ptr().wrapping_add(index));
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_cpu::{Simd, dispatch};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn naive(test: impl Fn(usize) -> bool) -> u64 {
        (0..WORD).filter(|&row| test(row)).map(|row| 1 << row).sum()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_path_agrees_with_a_plain_loop(codes: [u8; WORD], a: u8, b: u8, rows: u64, shift in 0..64) {
            let (low, high) = (a.min(b), a.max(b));
            for simd in Simd::available() {
                let within = dispatch!(simd, |isa| isa.within(&codes, low, high));
                prop_assert_eq!(within, naive(|row| (low..=high).contains(&codes[row])));
                for rows in [rows, rows >> shift, u64::MAX] {
                    let (mut labels, mut listed) = ([1; WORD], [0; WORD]);
                    dispatch!(simd, |isa| (isa.paint(&mut labels, rows, 40_000), isa.list(rows, 640, &mut listed)));
                    prop_assert_eq!((naive(|row| labels[row] == 40_000), naive(|row| labels[row] == 1)), (rows, !rows));
                    let expected: Vec<u32> = (0..64).filter(|row| rows >> row & 1 == 1).map(|row| 640 + row).collect();
                    prop_assert_eq!(&listed[..expected.len()], expected);
                }
            }
        }
    }
}
