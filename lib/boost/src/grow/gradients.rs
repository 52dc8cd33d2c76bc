//! Derivatives as integers, packed so that one addition sums a row into a bin.
//!
//! A cell is one to three `i64` lanes, and so is any sum of cells:
//!
//! | Lanes | First | Second | Third | When |
//! |---|---|---|---|---|
//! | 1 | gradient, count | | | the hessian is 1, and the bits suffice |
//! | 2 | gradient | hessian, count | | outliers, many millions of rows, or a varying hessian |
//! | 3 | gradient | hessian | count | hessians of too many sizes for the bits beside the count |
//!
//! The fields are wide enough for the sum of the whole table, so they never carry into each other.

use muster_collective::{Collective, Reduction};
use muster_cpu::{Pages, Simd, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::exact::{self, PASS_ROWS, SMALL_BITS};
use crate::simd::WORD;

/// The bits that a gradient of typical size must keep for one lane to do.
const TYPICAL_BITS: i64 = 10;

/// What some rows add up to, in steps of the scales.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    pub count_bits: u32,
    /// Steps per unit of gradient.
    pub gradient_scale: f64,
    /// Steps per unit of hessian, unless the hessian is 1.
    pub hessian_scale: Option<f64>,
    /// The size of the largest gradient.
    pub largest: f64,
}

impl Packing {
    /// For derivatives of these sizes, on rows that count `total_rows` times in all. All ranks call it together.
    pub fn choose(
        gradients: Sizes,
        hessians: Option<Sizes>,
        total_rows: u64,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let [gradients, curvatures] = Survey::of([gradients, hessians.unwrap_or_default()], collective)?;
        let hessians = hessians.map(|_| curvatures);

        // One bit is for the sign, and one is room for gradients to move before they are packed again.
        let count_bits = u64::BITS - total_rows.leading_zeros();
        let alone = 62 - count_bits as i32;
        let beside_count = (alone - count_bits as i32).min(SMALL_BITS - 1 - count_bits as i32);
        let fits = |survey: Survey| i64::from(beside_count) - survey.bits_below_largest >= TYPICAL_BITS;
        let lanes = match hessians {
            None if fits(gradients) => 1,
            Some(hessians) if !fits(hessians) => 3,
            _ => 2,
        };
        let scale = |survey: Survey, is_alone| {
            exact::scale_for(survey.largest, if is_alone { alone.min(SMALL_BITS - 1) } else { beside_count })
        };
        Ok(Self {
            lanes,
            count_bits,
            gradient_scale: scale(gradients, lanes > 1),
            hessian_scale: hessians.map(|hessians| scale(hessians, lanes > 2)),
            largest: f64::from_bits(gradients.largest as u64),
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
            3 => Sums { rows, gradient: cell[0], hessian: cell[LANES / 2] },
            _ => Sums {
                rows,
                gradient: cell[0],
                hessian: if self.hessian_scale.is_some() { last >> self.count_bits } else { rows },
            },
        }
    }
}

/// The sizes of all ranks' values.
#[derive(Clone, Copy)]
struct Survey {
    /// An [`exact::size_key`].
    largest: i64,
    /// How far the geometric mean lies below it: a typical size that a few outliers cannot move.
    bits_below_largest: i64,
}

impl Survey {
    fn of(own: [Sizes; 2], collective: &dyn Collective) -> Result<[Self; 2], Error> {
        let (mut largest, mut sums) = (own.map(|sizes| sizes[0]), own.map(|[_, sums @ ..]| sums));
        collective.all_reduce(Reduction::Max, &mut largest);
        collective.all_reduce(Reduction::Sum, sums.as_flattened_mut());
        if largest.iter().any(|&largest| largest >= exact::size_key(f64::INFINITY)) {
            return Err(Error::Diverged);
        }
        Ok([0, 1].map(|at| {
            let (largest, [exponents, nonzero]) = (largest[at], sums[at]);
            Self {
                largest,
                bits_below_largest: if nonzero == 0 { 0 } else { (largest >> 52) - exponents / nonzero },
            }
        }))
    }
}

/// Of some values: the largest [`exact::size_key`], the sum of the biased exponents, and how many are not zero.
pub type Sizes = [i64; 3];

pub fn sizes(values: &[f64], simd: Simd) -> Sizes {
    let merge = |a: Sizes, b: Sizes| [a[0].max(b[0]), a[1] + b[1], a[2] + b[2]];
    values.par_chunks(PASS_ROWS).map(|values| dispatch!(simd, |_| survey(values))).reduce(|| [0; 3], merge)
}

#[inline(always)]
fn survey(values: &[f64]) -> Sizes {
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
        } else if $packing.lanes == 2 {
            const $lanes: usize = 2;
            $body
        } else {
            const $lanes: usize = 3;
            $body
        }
    };
}
pub(crate) use with_lanes;

/// For how many rows each row counts, unless all count once; and the sum of that over all ranks.
///
/// A row of weight 2 counts twice towards a leaf's fewest rows, as two rows would. Counting it more often
/// than `fewest_rows` would change no split, and cost bits.
pub fn counts(
    rows: usize,
    weights: Option<&[f64]>,
    fewest_rows: usize,
    collective: &dyn Collective,
) -> (Option<Vec<u16>>, u64) {
    let count = |weight: &f64| weight.ceil().min(fewest_rows.max(8) as f64) as u16;
    let counts: Option<Vec<u16>> = weights.map(|weights| weights.iter().map(count).collect());
    let own = counts.as_ref().map_or(rows as i64, |counts| counts.iter().copied().map(i64::from).sum());
    (counts, collective.reduce(Reduction::Sum, own) as u64)
}

/// A cell for each of this rank's rows. That of a row outside the bag is zero.
pub struct Cells {
    pub packing: Packing,
    /// Room for three lanes, of which fewer leave the rest untouched.
    lanes: Pages<i64>,
    counts: Option<Vec<u16>>,
}

impl Cells {
    pub fn new(rows: usize, counts: Option<Vec<u16>>) -> Self {
        Self { packing: Packing::default(), lanes: Pages::zeroed(3 * rows), counts }
    }

    /// Packs new derivatives. `bag` has a bit for each row.
    pub fn pack(
        &mut self,
        packing: Packing,
        gradients: &[f64],
        hessians: Option<&[f64]>,
        bag: &[u64],
        simd: Simd,
    ) {
        self.packing = packing;
        with_lanes!(packing, |LANES| {
            let cells = &mut self.lanes.as_chunks_mut::<LANES>().0[..gradients.len()];
            let words = (cells.par_chunks_mut(WORD), gradients.par_chunks(WORD), bag);
            words.into_par_iter().enumerate().with_min_len(PASS_ROWS / WORD).for_each(
                |(word, (cells, gradients, &bag))| {
                    let hessians = hessians.map(|hessians| &hessians[word * WORD..]);
                    let counts = self.counts.as_ref().map(|counts| &counts[word * WORD..]);
                    dispatch!(simd, |_| pack_word(&packing, gradients, hessians, counts, bag, cells));
                },
            );
        });
    }

    pub fn lanes<const LANES: usize>(&self) -> &[[i64; LANES]] {
        &self.lanes.as_chunks().0[..self.lanes.len() / 3]
    }

    pub fn lanes_mut<const LANES: usize>(&mut self) -> &mut [[i64; LANES]] {
        let rows = self.lanes.len() / 3;
        &mut self.lanes.as_chunks_mut().0[..rows]
    }
}

#[inline(always)]
fn pack_word<const LANES: usize>(
    packing: &Packing,
    gradients: &[f64],
    hessians: Option<&[f64]>,
    counts: Option<&[u16]>,
    bag: u64,
    cells: &mut [[i64; LANES]],
) {
    for (row, (cell, gradient)) in cells.iter_mut().zip(gradients).enumerate() {
        let mut packed = [0; LANES];
        packed[0] = packing.gradient_lane(exact::round(gradient * packing.gradient_scale));
        packed[LANES - 1] += if LANES == 1 { 1 } else { counts.map_or(1, |counts| counts[row].into()) };
        if LANES > 1
            && let Some((hessians, scale)) = hessians.zip(packing.hessian_scale)
        {
            packed[LANES / 2] +=
                exact::round(hessians[row] * scale) << if LANES == 2 { packing.count_bits } else { 0 };
        }
        let is_in_bag = -((bag >> row & 1) as i64);
        *cell = packed.map(|lane| lane & is_in_bag);
    }
}
