//! The AVX-512 and AVX2 forms of [`Isa`]. A value of either type is proof that the CPU has its instructions.

use std::arch::x86_64::*;

use bytemuck::cast;
use muster_cpu::{Avx2, Avx512};

use super::{Isa, WORD};

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch reads nothing, and never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

impl Isa for Avx512 {
    #[inline(always)]
    fn within(self, codes: &[u8; WORD], low: u8, high: u8) -> u64 {
        // SAFETY: `self` proves the features.
        unsafe {
            let above_low = _mm512_sub_epi8(cast(*codes), _mm512_set1_epi8(low as i8));
            _mm512_cmple_epu8_mask(above_low, _mm512_set1_epi8((high - low) as i8))
        }
    }

    #[inline(always)]
    fn paint(self, labels: &mut [u16; WORD], rows: u64, label: u16) {
        for (half, labels) in labels.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            // SAFETY: `self` proves the features.
            *labels = cast(unsafe {
                _mm512_mask_set1_epi16(cast(*labels), (rows >> (32 * half)) as u32, label as i16)
            });
        }
    }

    #[inline(always)]
    fn list(self, rows: u64, first: u32, out: &mut [u32; WORD]) {
        let mut listed = 0;
        for start in [0, 16, 32, 48] {
            let numbers: [u32; 16] = std::array::from_fn(|row| first + start + row as u32);
            let quarter = (rows >> start) as u16;
            // SAFETY: `self` proves the features.
            let packed: [u32; 16] =
                cast(unsafe { _mm512_mask_compress_epi32(cast(numbers), quarter, cast(numbers)) });
            out[listed..listed + 16].copy_from_slice(&packed);
            listed += quarter.count_ones() as usize;
        }
    }
}

impl Isa for Avx2 {
    #[inline(always)]
    fn within(self, codes: &[u8; WORD], low: u8, high: u8) -> u64 {
        let mut rows = 0;
        for (half, &codes) in codes.as_chunks::<32>().0.iter().enumerate() {
            // SAFETY: `self` proves the features.
            let inside = unsafe {
                let above_low = _mm256_sub_epi8(cast(codes), _mm256_set1_epi8(low as i8));
                let capped = _mm256_min_epu8(above_low, _mm256_set1_epi8((high - low) as i8));
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(capped, above_low))
            };
            rows |= u64::from(inside as u32) << (32 * half);
        }
        rows
    }

    #[inline(always)]
    fn paint(self, labels: &mut [u16; WORD], rows: u64, label: u16) {
        let bits: __m256i = cast(std::array::from_fn::<u16, 16, _>(|row| 1 << row));
        for (quarter, labels) in labels.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            // SAFETY: `self` proves the features.
            *labels = cast(unsafe {
                let chosen = _mm256_and_si256(_mm256_set1_epi16((rows >> (16 * quarter)) as i16), bits);
                _mm256_blendv_epi8(
                    cast(*labels),
                    _mm256_set1_epi16(label as i16),
                    _mm256_cmpeq_epi16(chosen, bits),
                )
            });
        }
    }
}
