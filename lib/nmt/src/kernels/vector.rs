//! The vector operations over which kernels are written once, and their portable form.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

use muster_cpu::Portable;

/// The most lanes of any instruction set.
pub const MOST_LANES: usize = 16;

/// Some floats in a register. Only an [`Isa`] makes one, which proves that the CPU has its instructions.
pub trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The greater of each pair; `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    /// `if self > other { yes } else { no }`.
    fn if_above(self, other: Self, yes: Self, no: Self) -> Self;
    /// Whether `self > other` in any lane.
    fn any_above(self, other: Self) -> bool;
    /// The floats whose exponent field is this one's lowest bits.
    fn low_bits_as_exponent(self) -> Self;
    /// The sum of the lanes, by adding the upper half to the lower until one is left.
    fn sum(self) -> f32;
    /// The greatest lane.
    fn greatest(self) -> f32;
    /// The lanes of the two in turns: those of their first halves, and those of their second.
    fn zip(self, other: Self) -> (Self, Self);
}

/// An instruction set.
pub trait Isa: Copy {
    type Vector: Vector;
    const LANES: usize;
    /// The rows of a product's tile, which is two vectors wide and fills the registers.
    const TILE_ROWS: usize;
    /// How many factors of a product share a lane: one `f32`, or two bfloat16.
    const FACTORS: usize = 1;

    fn splat(self, value: f32) -> Self::Vector;

    /// Reads `count` floats, at most [`Isa::LANES`], and gives `fill` for the other lanes.
    ///
    /// # Safety
    /// That many floats can be read at `from`.
    unsafe fn read(self, from: *const f32, count: usize, fill: f32) -> Self::Vector;

    /// Writes the first `count` lanes, at most [`Isa::LANES`].
    ///
    /// # Safety
    /// That many floats can be written at `to`.
    unsafe fn write(self, to: *mut f32, count: usize, vector: Self::Vector);

    /// Asks for a cache line. Any address will do.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}

    /// Adds to `sum` the products of the factors in each lane.
    #[inline(always)]
    fn dot(self, left: Self::Vector, right: Self::Vector, sum: Self::Vector) -> Self::Vector {
        left.mul_add(right, sum)
    }

    /// With two [`Isa::FACTORS`]: the lanes of `first` and then `second`, each two neighbours in one lane.
    #[inline(always)]
    fn pair_neighbours(self, first: Self::Vector, _second: Self::Vector) -> Self::Vector {
        first
    }

    #[inline(always)]
    fn zero(self) -> Self::Vector {
        self.splat(0.0)
    }

    /// `values[at..at + count]`, and zeros.
    #[inline(always)]
    fn load(self, values: &[f32], at: usize, count: usize) -> Self::Vector {
        self.load_or(values, at, count, 0.0)
    }

    #[inline(always)]
    fn load_or(self, values: &[f32], at: usize, count: usize, fill: f32) -> Self::Vector {
        // SAFETY: the slice has `count` floats.
        unsafe { self.read(values[at..at + count].as_ptr(), count, fill) }
    }

    #[inline(always)]
    fn store(self, values: &mut [f32], at: usize, count: usize, vector: Self::Vector) {
        // SAFETY: the slice has `count` floats.
        unsafe { self.write(values[at..at + count].as_mut_ptr(), count, vector) }
    }

    /// Adds `vector` to `values[at..at + count]`.
    #[inline(always)]
    fn add_to(self, values: &mut [f32], at: usize, count: usize, vector: Self::Vector) {
        self.store(values, at, count, self.load(values, at, count) + vector);
    }

    /// Transposes the first [`Isa::LANES`] vectors, by as many perfect shuffles as an index has bits.
    #[inline(always)]
    fn transpose(self, mut rows: [Self::Vector; MOST_LANES]) -> [Self::Vector; MOST_LANES] {
        for _ in 0..Self::LANES.ilog2() {
            let before = rows;
            for row in 0..Self::LANES / 2 {
                (rows[2 * row], rows[2 * row + 1]) = before[row].zip(before[row + Self::LANES / 2]);
            }
        }
        rows
    }

    /// e to the `x`, to 2e-7 of it, for `x` below 88. Below -60 it is 0, as denormal numbers would slow what follows.
    #[inline(always)]
    fn exp(self, x: Self::Vector) -> Self::Vector {
        // Adding it rounds to a whole number, and leaves that number plus the exponent's bias in the lowest bits.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
        let rounded = x.mul_add(self.splat(std::f32::consts::LOG2_E), self.splat(ROUNDER));
        let power = rounded - self.splat(ROUNDER);
        let rest = power.mul_add(self.splat(-LN_2[1]), power.mul_add(self.splat(-LN_2[0]), x));
        let mut series = self.splat(1.0 / 720.0);
        for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = series.mul_add(rest, self.splat(term));
        }
        self.splat(-60.0).if_above(x, self.zero(), series * rounded.low_bits_as_exponent())
    }
}

/// Runs `$body` for each vector of a row of `$length` floats: `$count` of them from `$at` on.
/// The body is written out twice, so that whole vectors need no mask.
macro_rules! for_vectors {
    ($isa:expr, $length:expr, |$at:ident, $count:ident| $body:block) => {{
        let (lanes, length) = ($crate::kernels::vector::lanes($isa), $length);
        let mut $at = 0;
        while $at + lanes <= length {
            let $count = lanes;
            $body
            $at += lanes;
        }
        if $at < length {
            let $count = length - $at;
            $body
        }
    }};
}
pub(super) use for_vectors;

#[inline(always)]
pub fn lanes<I: Isa>(_: I) -> usize {
    I::LANES
}

/// Whatever the compiler makes of four floats at a time.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub struct Four([f32; 4]);

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Four {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|lane| self.0[lane].$method(other.0[lane])))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Vector for Four {
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.if_above(other, self, other)
    }

    #[inline(always)]
    fn if_above(self, other: Self, yes: Self, no: Self) -> Self {
        Self(from_fn(|lane| if self.0[lane] > other.0[lane] { yes.0[lane] } else { no.0[lane] }))
    }

    #[inline(always)]
    fn any_above(self, other: Self) -> bool {
        (0..4).any(|lane| self.0[lane] > other.0[lane])
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        Self(self.0.map(|value| f32::from_bits(value.to_bits() << 23)))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0[0] + self.0[2]) + (self.0[1] + self.0[3])
    }

    #[inline(always)]
    fn greatest(self) -> f32 {
        self.0[0].max(self.0[2]).max(self.0[1].max(self.0[3]))
    }

    #[inline(always)]
    fn zip(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (Self([a[0], b[0], a[1], b[1]]), Self([a[2], b[2], a[3], b[3]]))
    }
}

impl Isa for Portable {
    type Vector = Four;
    const LANES: usize = 4;
    const TILE_ROWS: usize = 6;

    #[inline(always)]
    fn splat(self, value: f32) -> Four {
        Four([value; 4])
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32, count: usize, fill: f32) -> Four {
        // SAFETY: only the `count` floats that the caller vouches for are read.
        Four(from_fn(|lane| if lane < count { unsafe { *from.add(lane) } } else { fill }))
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, count: usize, vector: Four) {
        for lane in 0..count.min(4) {
            // SAFETY: only the `count` floats that the caller vouches for are written.
            unsafe { *to.add(lane) = vector.0[lane] };
        }
    }
}
