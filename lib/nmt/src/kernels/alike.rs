//! Vectors that give the same bits on every instruction set: sixteen lanes, one order of sums, and no fused
//! multiply-add. Rounding to 8 bits magnifies a difference in the last bit until it changes a translation.

use std::ops::{Add, Div, Mul, Sub};

use super::vector::{Isa, MOST_LANES, Vector};

/// `N` vectors of `I` make sixteen lanes.
#[derive(Clone, Copy)]
pub struct Alike<I, const N: usize>(pub I);

#[derive(Clone, Copy)]
pub struct Wide<V, const N: usize>([V; N]);

/// The [`Wide`] whose vector number `$at` is `$value`. A closure would not inherit the instruction set.
macro_rules! each {
    ($start:expr, |$at:ident| $value:expr) => {{
        let mut vectors = $start;
        for ($at, vector) in vectors.iter_mut().enumerate() {
            *vector = $value;
        }
        Wide(vectors)
    }};
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<V: Vector, const N: usize> $name for Wide<V, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self.0, |at| self.0[at].$method(other.0[at]))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<V: Vector, const N: usize> Vector for Wide<V, N> {
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        each!(self.0, |at| self.0[at].max(other.0[at]))
    }

    #[inline(always)]
    fn if_above(self, other: Self, yes: Self, no: Self) -> Self {
        each!(self.0, |at| self.0[at].if_above(other.0[at], yes.0[at], no.0[at]))
    }

    #[inline(always)]
    fn any_above(self, other: Self) -> bool {
        let mut any = false;
        for at in 0..N {
            any |= self.0[at].any_above(other.0[at]);
        }
        any
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        each!(self.0, |at| self.0[at].low_bits_as_exponent())
    }

    #[inline(always)]
    fn sum(mut self) -> f32 {
        for half in [2, 1] {
            for at in 0..if half < N { half } else { 0 } {
                self.0[at] = self.0[at] + self.0[at + half];
            }
        }
        self.0[0].sum()
    }

    #[inline(always)]
    fn greatest(self) -> f32 {
        let mut greatest = self.0[0];
        for at in 1..N {
            greatest = greatest.max(self.0[at]);
        }
        greatest.greatest()
    }

    #[inline(always)]
    fn zip(self, other: Self) -> (Self, Self) {
        let mut both = [self.0; 2];
        let flat = both.as_flattened_mut();
        for at in 0..N {
            (flat[2 * at], flat[2 * at + 1]) = self.0[at].zip(other.0[at]);
        }
        (Self(both[0]), Self(both[1]))
    }
}

impl<I: Isa, const N: usize> Isa for Alike<I, N> {
    type Vector = Wide<I::Vector, N>;
    const LANES: usize = {
        assert!(N * I::LANES == MOST_LANES);
        MOST_LANES
    };
    const TILE_ROWS: usize = I::TILE_ROWS;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        Wide([self.0.splat(value); N])
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32, count: usize, fill: f32) -> Self::Vector {
        each!(self.zero().0, |at| {
            let own = count.saturating_sub(at * I::LANES).min(I::LANES);
            // SAFETY: the vectors' counts add up to `count`, and with none nothing is read.
            unsafe { self.0.read(from.wrapping_add(at * I::LANES), own, fill) }
        })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, count: usize, vector: Self::Vector) {
        for at in 0..N {
            let own = count.saturating_sub(at * I::LANES).min(I::LANES);
            // SAFETY: as in reading.
            unsafe { self.0.write(to.wrapping_add(at * I::LANES), own, vector.0[at]) };
        }
    }
}

/// [`dispatch!`](muster_cpu::dispatch) for the kernels that run between quantised products.
macro_rules! dispatch_alike {
    ($cpu:expr, |$isa:ident| $body:expr) => {
        match $cpu.simd {
            simd if !$cpu.quantises => muster_cpu::dispatch!(simd, |$isa| $body),
            #[cfg(target_arch = "x86_64")]
            muster_cpu::Simd::Avx512(own) => dispatch_alike!(@run own, 1, $isa, $body),
            #[cfg(target_arch = "x86_64")]
            muster_cpu::Simd::Avx2(own) => dispatch_alike!(@run own, 2, $isa, $body),
            muster_cpu::Simd::Portable => dispatch_alike!(@run muster_cpu::Portable, 4, $isa, $body),
        }
    };
    (@run $own:expr, $count:literal, $isa:ident, $body:expr) => {
        $own.run(
            #[inline(always)]
            |own| {
                let $isa = $crate::kernels::alike::Alike::<_, $count>(own);
                $body
            },
        )
    };
}
pub(super) use dispatch_alike;
