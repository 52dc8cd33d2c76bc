//! AVX-512 and AVX2. A value of any type here exists only if the CPU has its instructions.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::{Add, Div, Mul, Sub};

use muster_cpu::{Avx2, Avx512};

use super::vector::{Isa, Vector};

/// Calls intrinsics that touch no memory.
macro_rules! in_registers {
    ($body:expr) => {
        // SAFETY: a vector or a proof shows that the CPU has the instructions.
        unsafe { $body }
    };
}

macro_rules! operators {
    ($vector:ident: $($name:ident $method:ident $intrinsic:ident),*) => {$(
        impl $name for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(in_registers!($intrinsic(self.0, other.0)))
            }
        }
    )*};
}

#[derive(Clone, Copy)]
pub struct Sixteen(__m512);
operators!(Sixteen: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

impl Vector for Sixteen {
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(in_registers!(_mm512_fmadd_ps(self.0, factor.0, term.0)))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(in_registers!(_mm512_max_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn if_above(self, other: Self, yes: Self, no: Self) -> Self {
        let is_above = in_registers!(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.0, other.0));
        Self(in_registers!(_mm512_mask_blend_ps(is_above, no.0, yes.0)))
    }

    #[inline(always)]
    fn any_above(self, other: Self) -> bool {
        in_registers!(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.0, other.0)) != 0
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        Self(in_registers!(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0)))))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let halves = in_registers!([_mm512_castps512_ps256(self.0), _mm512_extractf32x8_ps::<1>(self.0)]);
        (Eight(halves[0]) + Eight(halves[1])).sum()
    }

    #[inline(always)]
    fn greatest(self) -> f32 {
        in_registers!(_mm512_reduce_max_ps(self.0))
    }

    #[inline(always)]
    fn zip(self, other: Self) -> (Self, Self) {
        in_registers!({
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (
                Self(_mm512_permutex2var_ps(self.0, low, other.0)),
                Self(_mm512_permutex2var_ps(self.0, high, other.0)),
            )
        })
    }
}

/// With `BF16`, the factors of products are pairs of bfloat16.
impl<const BF16: bool> Isa for Avx512<BF16> {
    type Vector = Sixteen;
    const LANES: usize = 16;
    const TILE_ROWS: usize = 12;
    const FACTORS: usize = if BF16 { 2 } else { 1 };

    #[inline(always)]
    fn splat(self, value: f32) -> Sixteen {
        Sixteen(in_registers!(_mm512_set1_ps(value)))
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32, count: usize, fill: f32) -> Sixteen {
        // SAFETY: lanes outside the mask touch no memory.
        Sixteen(unsafe {
            match count {
                16 => _mm512_loadu_ps(from),
                _ => _mm512_mask_loadu_ps(_mm512_set1_ps(fill), (1 << count) - 1, from),
            }
        })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, count: usize, vector: Sixteen) {
        // SAFETY: lanes outside the mask touch no memory.
        unsafe {
            match count {
                16 => _mm512_storeu_ps(to, vector.0),
                _ => _mm512_mask_storeu_ps(to, (1 << count) - 1, vector.0),
            }
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        in_registers!(_mm_prefetch::<_MM_HINT_T1>(address.cast()));
    }

    #[inline(always)]
    fn dot(self, left: Sixteen, right: Sixteen, sum: Sixteen) -> Sixteen {
        if !BF16 {
            return left.mul_add(right, sum);
        }
        Sixteen(in_registers!(_mm512_dpbf16_ps(
            sum.0,
            transmute::<__m512, __m512bh>(left.0),
            transmute::<__m512, __m512bh>(right.0)
        )))
    }

    #[inline(always)]
    fn pair_neighbours(self, first: Sixteen, second: Sixteen) -> Sixteen {
        if !BF16 {
            return first;
        }
        Sixteen(in_registers!(transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(second.0, first.0))))
    }
}

#[inline(always)]
fn first_lanes(_: Avx2, count: usize) -> __m256i {
    let lanes = in_registers!(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    in_registers!(_mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes))
}

#[derive(Clone, Copy)]
pub struct Eight(__m256);
operators!(Eight: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

/// Combines all lanes with a four-lane intrinsic.
macro_rules! across_lanes {
    ($vector:expr, $combine:ident) => {
        in_registers!({
            let four = $combine(_mm256_castps256_ps128($vector), _mm256_extractf128_ps::<1>($vector));
            let two = $combine(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32($combine(two, _mm_movehdup_ps(two)))
        })
    };
}

impl Vector for Eight {
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(in_registers!(_mm256_fmadd_ps(self.0, factor.0, term.0)))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(in_registers!(_mm256_max_ps(self.0, other.0)))
    }

    #[inline(always)]
    fn if_above(self, other: Self, yes: Self, no: Self) -> Self {
        Self(in_registers!(_mm256_blendv_ps(no.0, yes.0, _mm256_cmp_ps::<_CMP_GT_OQ>(self.0, other.0))))
    }

    #[inline(always)]
    fn any_above(self, other: Self) -> bool {
        in_registers!(_mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(self.0, other.0))) != 0
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        Self(in_registers!(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        across_lanes!(self.0, _mm_add_ps)
    }

    #[inline(always)]
    fn greatest(self) -> f32 {
        across_lanes!(self.0, _mm_max_ps)
    }

    #[inline(always)]
    fn zip(self, other: Self) -> (Self, Self) {
        in_registers!({
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        })
    }
}

impl Isa for Avx2 {
    type Vector = Eight;
    const LANES: usize = 8;
    const TILE_ROWS: usize = 6;

    #[inline(always)]
    fn splat(self, value: f32) -> Eight {
        Eight(in_registers!(_mm256_set1_ps(value)))
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32, count: usize, fill: f32) -> Eight {
        // SAFETY: lanes outside the mask touch no memory.
        Eight(unsafe {
            if count == 8 {
                _mm256_loadu_ps(from)
            } else {
                let mask = first_lanes(self, count);
                let loaded = _mm256_maskload_ps(from, mask);
                _mm256_blendv_ps(_mm256_set1_ps(fill), loaded, _mm256_castsi256_ps(mask))
            }
        })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, count: usize, vector: Eight) {
        // SAFETY: lanes outside the mask touch no memory.
        unsafe {
            match count {
                8 => _mm256_storeu_ps(to, vector.0),
                _ => _mm256_maskstore_ps(to, first_lanes(self, count), vector.0),
            }
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        in_registers!(_mm_prefetch::<_MM_HINT_T1>(address.cast()));
    }
}
