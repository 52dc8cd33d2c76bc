//! Derivatives as integers, packed so that one addition sums a row into a bin.
//!
//! A cell is one or two `i64` lanes, and so is any sum of cells:
//!
//! | Lanes | First | Second | When |
//! |---|---|---|---|
//! | 1 | gradient, count | | the hessian is 1, and the bits suffice |
//! | 2 | gradient | hessian, count | otherwise: outliers, many millions of rows, or a varying hessian |
//!
//! The fields are wide enough for the sum of the whole table, so they never carry into each other.

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

use crate::Error;
use crate::exact::{self, PASS_ROWS, SMALL_BITS};
use crate::pages::Pages;
use crate::simd::{Simd, WORD, dispatch};

/// The bits that a gradient of typical size must keep for one lane to do.
const TYPICAL_BITS: i64 = 10;

/// What some rows add up to, in steps of the scales.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    pub rows: i64,
    pub gradient: i64,
    pub hessian: i64,
}

impl std::ops::Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            gradient: self.gradient + other.gradient,
            hessian: self.hessian + other.hessian,
        }
    }
}

impl std::ops::Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            rows: self.rows - other.rows,
            gradient: self.gradient - other.gradient,
            hessian: self.hessian - other.hessian,
        }
    }
}

/// How cells are laid out and scaled. It follows from all ranks' derivatives, so all ranks have the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packing {
    pub lanes: usize,
    count_bits: u32,
    /// Steps per unit of gradient.
    pub gradient_scale: f64,
    /// Steps per unit of hessian, unless the hessian is 1.
    pub hessian_scale: Option<f64>,
    /// The size of the largest gradient.
    pub largest: f64,
}

impl Packing {
    fn choose(
        gradients: &[f64],
        hessians: Option<&[f64]>,
        total_rows: u64,
        simd: Simd,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let survey = |gradients: &[f64]| dispatch!(simd, |_| survey(gradients));
        let merge = |a: [i64; 3], b: [i64; 3]| [a[0].max(b[0]), a[1] + b[1], a[2] + b[2]];
        let [largest, mut sums @ ..] = gradients.par_chunks(PASS_ROWS).map(survey).reduce(|| [0; 3], merge);
        let largest = collective.reduce(Reduction::Max, largest);
        collective.all_reduce(Reduction::Sum, &mut sums);
        let largest_hessian = hessians.map(|hessians| exact::largest(hessians, collective));
        if largest.max(largest_hessian.unwrap_or(0)) >= exact::size_key(f64::INFINITY) {
            return Err(Error::Diverged);
        }

        // One bit is for the sign, and one is room for gradients to move before they are packed again.
        let count_bits = u64::BITS - total_rows.leading_zeros();
        let alone = 62 - count_bits as i32;
        let beside_count = (alone - count_bits as i32).min(SMALL_BITS - 1 - count_bits as i32);
        // The geometric mean is a typical size that a few outliers cannot move.
        let [exponents, nonzero] = sums;
        let bits_below_largest = if nonzero == 0 { 0 } else { (largest >> 52) - exponents / nonzero };
        let is_narrow = hessians.is_none() && i64::from(beside_count) - bits_below_largest >= TYPICAL_BITS;
        Ok(Self {
            lanes: if is_narrow { 1 } else { 2 },
            count_bits,
            gradient_scale: exact::scale_for(
                largest,
                if is_narrow { beside_count } else { alone.min(SMALL_BITS - 1) },
            ),
            hessian_scale: largest_hessian.map(|largest| exact::scale_for(largest, beside_count)),
            largest: f64::from_bits(largest as u64),
        })
    }

    /// What adds `steps` to a cell's gradient, when added to its first lane.
    #[inline(always)]
    pub fn gradient_lane(&self, steps: i64) -> i64 {
        if self.lanes == 1 { steps << self.count_bits } else { steps }
    }

    /// The sums in a cell.
    #[inline(always)]
    pub fn unpack<const LANES: usize>(&self, cell: [i64; LANES]) -> Sums {
        let last = cell[LANES - 1];
        let rows = last & ((1 << self.count_bits) - 1);
        match LANES {
            1 => Sums { rows, gradient: last >> self.count_bits, hessian: rows },
            _ => Sums {
                rows,
                gradient: cell[0],
                hessian: if self.hessian_scale.is_some() { last >> self.count_bits } else { rows },
            },
        }
    }
}

/// The largest size, the sum of the biased exponents, and how many values are not zero.
#[inline(always)]
fn survey(values: &[f64]) -> [i64; 3] {
    let (mut largest, mut exponents, mut nonzero) = (0, 0, 0);
    for &value in values {
        let key = exact::size_key(value);
        largest = largest.max(key);
        exponents += key >> 52;
        nonzero += i64::from(key != 0);
    }
    [largest, exponents, nonzero]
}

/// Runs `$body` with the constant `$lanes` set to a packing's number of lanes.
macro_rules! with_lanes {
    ($packing:expr, |$lanes:ident| $body:expr) => {
        if $packing.lanes == 1 {
            const $lanes: usize = 1;
            $body
        } else {
            const $lanes: usize = 2;
            $body
        }
    };
}
pub(crate) use with_lanes;

/// A cell for each of this rank's rows. That of a row outside the bag is zero.
pub struct Gradients {
    pub packing: Packing,
    /// Room for two lanes; a packing of one leaves the second half untouched.
    lanes: Pages<i64>,
}

impl Gradients {
    pub fn new(rows: usize) -> Self {
        Self { packing: Packing::default(), lanes: Pages::zeroed(2 * rows) }
    }

    /// Packs new derivatives. `bag` has a bit for each row.
    pub fn pack(
        &mut self,
        (gradients, hessians): (&[f64], Option<&[f64]>),
        bag: &[u64],
        total_rows: u64,
        simd: Simd,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let packing = Packing::choose(gradients, hessians, total_rows, simd, collective)?;
        self.packing = packing;
        with_lanes!(packing, |LANES| {
            let words = (self.cells_mut::<LANES>().par_chunks_mut(WORD), gradients.par_chunks(WORD), bag);
            words.into_par_iter().enumerate().with_min_len(PASS_ROWS / WORD).for_each(
                |(word, (cells, gradients, &bag))| {
                    let hessians = hessians.map(|hessians| &hessians[word * WORD..]);
                    dispatch!(simd, |_| pack_word(&packing, gradients, hessians, bag, cells));
                },
            );
        });
        Ok(())
    }

    pub fn cells<const LANES: usize>(&self) -> &[[i64; LANES]] {
        &self.lanes.as_chunks().0[..self.lanes.len() / 2]
    }

    pub fn cells_mut<const LANES: usize>(&mut self) -> &mut [[i64; LANES]] {
        let rows = self.lanes.len() / 2;
        &mut self.lanes.as_chunks_mut().0[..rows]
    }
}

#[inline(always)]
fn pack_word<const LANES: usize>(
    packing: &Packing,
    gradients: &[f64],
    hessians: Option<&[f64]>,
    bag: u64,
    cells: &mut [[i64; LANES]],
) {
    for (row, (cell, gradient)) in cells.iter_mut().zip(gradients).enumerate() {
        let mut packed = [0; LANES];
        packed[0] = packing.gradient_lane(exact::round(gradient * packing.gradient_scale));
        packed[LANES - 1] += 1;
        if LANES == 2
            && let Some((hessians, scale)) = hessians.zip(packing.hessian_scale)
        {
            packed[LANES - 1] += exact::round(hessians[row] * scale) << packing.count_bits;
        }
        let is_in_bag = -((bag >> row & 1) as i64);
        *cell = packed.map(|lane| lane & is_in_bag);
    }
}
