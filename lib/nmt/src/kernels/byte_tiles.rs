//! The inner loops of quantised products. All of them give the exact sums.

use muster_cpu::Portable;

/// The columns of a panel.
pub const PANEL: usize = 16;
/// The most rows and panels of a tile.
pub const MOST_ROWS: usize = 6;
pub const MOST_PANELS: usize = 4;

/// Four successive depths of a row, from 0 to 255.
pub type Word = [u8; 4];
/// Those of each column of a panel, from -127 to 127. The first two add up to at most 128 either way, and so do the
/// last two: AVX2 sums their products in 16 bits.
pub type Line = [[i8; 4]; PANEL];
pub type Tile = [[[i32; PANEL]; MOST_PANELS]; MOST_ROWS];

/// An instruction set that multiplies bytes.
pub trait Bytes: Copy {
    const ROWS: usize;
    const PANELS: usize;

    /// Writes the products of `left` \[`ROWS`, words\] and `right` \[`PANELS`, words\].
    fn multiply(self, left: &[Word], right: &[Line], tile: &mut Tile);

    /// Asks for a cache line. Any address will do.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}
}

impl Bytes for Portable {
    const ROWS: usize = 4;
    const PANELS: usize = 1;

    #[inline(always)]
    fn multiply(self, left: &[Word], right: &[Line], tile: &mut Tile) {
        for (row, [sums, ..]) in left.chunks_exact(right.len()).zip(tile) {
            let mut terms = [0; 4 * PANEL];
            for (word, line) in row.iter().zip(right) {
                let factors = [word.map(i16::from); PANEL];
                for ((term, factor), &weight) in
                    terms.iter_mut().zip(factors.as_flattened()).zip(line.as_flattened())
                {
                    *term += i32::from(factor * i16::from(weight));
                }
            }
            *sums = std::array::from_fn(|column| terms[4 * column..][..4].iter().sum());
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use muster_cpu::{Avx2, Vnni};

    use super::*;

    impl Bytes for Vnni {
        const ROWS: usize = 6;
        const PANELS: usize = 4;

        #[inline(always)]
        fn multiply(self, left: &[Word], right: &[Line], tile: &mut Tile) {
            let words = right.len() / Self::PANELS;
            assert!(left.len() >= Self::ROWS * words);
            // SAFETY: `self` proves the instructions. Each of the rows and the panels has `words`.
            unsafe {
                let mut sums = [[_mm512_setzero_si512(); Self::PANELS]; Self::ROWS];
                for word in 0..words {
                    let mut lines = [_mm512_setzero_si512(); Self::PANELS];
                    for (panel, line) in lines.iter_mut().enumerate() {
                        *line = _mm512_loadu_si512(right.as_ptr().add(panel * words + word).cast());
                    }
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let factor = _mm512_set1_epi32(cast(*left.get_unchecked(row * words + word)));
                        for (sum, line) in sums.iter_mut().zip(lines) {
                            *sum = _mm512_dpbusd_epi32(*sum, factor, line);
                        }
                    }
                }
                *tile = cast(sums);
            }
        }

        #[inline(always)]
        fn prefetch(self, address: *const f32) {
            // SAFETY: it touches no memory.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
        }
    }

    impl Bytes for Avx2 {
        const ROWS: usize = 5;
        const PANELS: usize = 1;

        #[inline(always)]
        fn multiply(self, left: &[Word], right: &[Line], tile: &mut Tile) {
            let words = right.len();
            assert!(left.len() >= Self::ROWS * words);
            // SAFETY: `self` proves the instructions. Each of the rows has `words`.
            unsafe {
                let (ones, mut sums) = (_mm256_set1_epi16(1), [[_mm256_setzero_si256(); 2]; Self::ROWS]);
                for (word, line) in right.iter().enumerate() {
                    let halves: [__m256i; 2] = cast(*line);
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let factor = _mm256_set1_epi32(cast(*left.get_unchecked(row * words + word)));
                        for (sum, half) in sums.iter_mut().zip(halves) {
                            let pairs = _mm256_maddubs_epi16(factor, half);
                            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, ones));
                        }
                    }
                }
                tile.iter_mut().zip(sums).for_each(|([first, ..], sums)| *first = cast(sums));
            }
        }

        #[inline(always)]
        fn prefetch(self, address: *const f32) {
            // SAFETY: it touches no memory.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
        }
    }
}
