//! Large matrix products, which are nine tenths of all the work.
//!
//! A block of the right factor stays in the second cache, a strip of the left in the first, and a tile of the
//! result in registers. General libraries pack the weights anew for each product and allocate while they do.

use std::hint::black_box;

use super::packing::{DEPTH, Packed, load_words, pack_panels, pack_strips, strip_stride};
use super::vector::{Isa, MOST_LANES, Vector, for_vectors};
use super::{Kernels, dispatch_factors, small};

/// The columns of a block of the right factor, for each lane: 512 KiB with AVX-512, whose CPUs have a larger cache.
const COLUMNS_PER_LANE: usize = 32;
/// The rows of a transposed left factor that are packed at once.
const STRIPE: usize = 96;
/// The floats between two rows of a strip, which the extra vector keeps out of each other's cache sets.
const ROW_STRIDE: usize = DEPTH + MOST_LANES;
const CACHE_LINE: usize = 16;

pub const LEFT_SCRATCH: usize = STRIPE * ROW_STRIDE;
pub const RIGHT_SCRATCH: usize = DEPTH * COLUMNS_PER_LANE * MOST_LANES;

/// What becomes of a product while it is still in registers.
#[derive(Debug)]
pub enum Finish<'a, F: ?Sized = [f32]> {
    /// It replaces the output.
    Set,
    /// It is added to the output.
    Add,
    /// This row is added to each of its rows.
    Bias(&'a F),
    /// As `Bias`, and then what is negative becomes zero.
    BiasRelu(&'a F),
    /// It becomes zero wherever this matrix of the same shape is not positive.
    Gate(&'a F),
}

impl<F: ?Sized> Clone for Finish<'_, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F: ?Sized> Copy for Finish<'_, F> {}

/// What a tile starts from and ends with in one block of depth. The pointers are to its first value.
#[derive(Clone, Copy)]
struct Ends {
    adds_output: bool,
    bias: Option<*const f32>,
    is_relu: bool,
    gate: Option<*const f32>,
}

impl Ends {
    const ADD: Self = Self { adds_output: true, bias: None, is_relu: false, gate: None };

    /// For the tiles from `column` on, whose first value is the output's `offset`th.
    #[inline(always)]
    fn of(finish: Finish<'_>, is_first: bool, is_last: bool, column: usize, offset: usize) -> Self {
        let mut ends = Self { adds_output: !is_first || matches!(finish, Finish::Add), ..Self::ADD };
        match finish {
            Finish::Bias(bias) | Finish::BiasRelu(bias) if is_first => {
                ends.bias = Some(bias[column..].as_ptr())
            }
            Finish::Gate(gate) if is_last => ends.gate = Some(gate[offset..].as_ptr()),
            _ => {}
        }
        ends.is_relu = is_last && matches!(finish, Finish::BiasRelu(_));
        ends
    }
}

/// Some rows of the output that one strip and one block make.
struct Band<'a> {
    /// From its first value on.
    output: &'a mut [f32],
    stride: usize,
    rows: usize,
    columns: usize,
    words: usize,
    ends: Ends,
}

/// Memory that the next strip will be packed from: `TILE_ROWS` runs, `stride` floats apart.
#[derive(Clone, Copy)]
struct Upcoming {
    start: *const f32,
    stride: usize,
    length: usize,
}

impl Kernels {
    /// `output` \[rows, columns\] from `left` \[rows, depth\] times `right`.
    pub fn product(&mut self, left: &[f32], right: &Packed, output: &mut [f32], finish: Finish<'_>) {
        let rows = left.len() / right.depth;
        assert_eq!((left.len(), output.len()), (rows * right.depth, rows * right.columns));
        match finish {
            Finish::Bias(bias) | Finish::BiasRelu(bias) => assert_eq!(bias.len(), right.columns),
            Finish::Gate(gate) => assert_eq!(gate.len(), output.len()),
            Finish::Set | Finish::Add => {}
        }
        dispatch_factors!(self.cpu, |isa| product(isa, left, right, output, finish, false, &mut self.left));
    }

    /// A product that is known to be symmetric, for little more than half the work.
    pub(super) fn symmetric_product(&mut self, left: &[f32], right: &Packed, output: &mut [f32]) {
        let size = right.columns;
        assert_eq!((left.len(), output.len()), (size * right.depth, size * size));
        muster_cpu::dispatch!(self.cpu.simd, |isa| {
            product(isa, left, right, output, Finish::Set, true, &mut self.left);
            small::mirror(isa, output, size);
        });
    }

    /// Adds to `sums` \[m, n\] the transpose of `left` \[rows, m\] times `right` \[rows, n\]: a weight's gradient.
    /// The sums of `right`'s columns are added to `column_sums`, if given: its bias's gradient.
    pub fn add_outer_products(
        &mut self,
        rows: usize,
        left: &[f32],
        right: &[f32],
        sums: &mut [f32],
        mut column_sums: Option<&mut [f32]>,
    ) {
        let (m, n) = (left.len() / rows, right.len() / rows);
        assert_eq!((left.len(), right.len(), sums.len()), (rows * m, rows * n, m * n));
        let scratch = [&mut *self.left, &mut *self.right];
        dispatch_factors!(self.cpu, |isa| {
            outer_products(isa, [m, n], left, right, sums, &mut column_sums, scratch)
        });
    }

    /// Repeats the multiply-adds of a tile without touching memory, to find the most that a product could reach.
    /// Returns how many floating-point operations it did.
    pub fn exercise_inner_loop(&mut self, repeats: usize) -> u64 {
        dispatch_factors!(self.cpu, |isa| exercise(isa, repeats))
    }
}

/// If it `stops_at_diagonal`, the tiles above that are left as they are.
#[inline(always)]
fn product<I: Isa>(
    isa: I,
    left: &[f32],
    right: &Packed,
    output: &mut [f32],
    finish: Finish<'_>,
    stops_at_diagonal: bool,
    strip: &mut [f32],
) {
    let Packed { depth, columns, .. } = *right;
    let (rows, padded) = (left.len() / depth, columns.next_multiple_of(2 * I::LANES));
    for start in (0..depth).step_by(DEPTH * I::FACTORS) {
        let length = (depth - start).min(DEPTH * I::FACTORS);
        let words = length.div_ceil(I::FACTORS);
        for column in (0..columns).step_by(COLUMNS_PER_LANE * I::LANES) {
            let block = &right.words[start / I::FACTORS * padded + column * words..];
            for row in (0..rows).step_by(I::TILE_ROWS) {
                let offset = row * columns + column;
                let diagonal = (row + I::TILE_ROWS).next_multiple_of(2 * I::LANES);
                let end = if stops_at_diagonal { diagonal.min(columns) } else { columns };
                if end <= column {
                    continue;
                }
                let band = Band {
                    output: &mut output[offset..],
                    stride: columns,
                    rows: (rows - row).min(I::TILE_ROWS),
                    columns: (end - column).min(COLUMNS_PER_LANE * I::LANES),
                    words,
                    ends: Ends::of(finish, start == 0, start + length == depth, column, offset),
                };
                for at in 0..band.rows {
                    let values = &left[(row + at) * depth + start..][..length];
                    for word in (0..words).step_by(I::LANES) {
                        isa.store(strip, at * ROW_STRIDE + word, I::LANES, load_words(isa, values, word));
                    }
                }
                let next = left.as_ptr().wrapping_add((row + I::TILE_ROWS) * depth + start);
                let upcoming = Upcoming { start: next, stride: depth, length };
                multiply::<I, false>(isa, strip, block, band, upcoming);
            }
        }
    }
}

#[inline(always)]
fn outer_products<I: Isa>(
    isa: I,
    [m, n]: [usize; 2],
    left: &[f32],
    right: &[f32],
    sums: &mut [f32],
    column_sums: &mut Option<&mut [f32]>,
    [strips, block]: [&mut [f32]; 2],
) {
    let rows = DEPTH * I::FACTORS;
    let nothing = Upcoming { start: left.as_ptr(), stride: 0, length: 0 };
    for (left, right) in left.chunks(rows * m).zip(right.chunks(rows * n)) {
        let words = (left.len() / m).div_ceil(I::FACTORS);
        for column in (0..n).step_by(COLUMNS_PER_LANE * I::LANES) {
            let columns = (n - column).min(COLUMNS_PER_LANE * I::LANES);
            pack_panels(isa, right, n, column..column + columns, block);
            if let Some(column_sums) = column_sums {
                for row in right.chunks_exact(n) {
                    for_vectors!(isa, columns, |at, count| {
                        isa.add_to(column_sums, column + at, count, isa.load(row, column + at, count));
                    });
                }
            }
            for first in (0..m).step_by(STRIPE) {
                let end = m.min(first + STRIPE);
                pack_strips(isa, left, m, first..end, strips);
                for (strip, row) in (first..end).step_by(I::TILE_ROWS).enumerate() {
                    let (output, rows) = (&mut sums[row * n + column..], (end - row).min(I::TILE_ROWS));
                    let band = Band { output, stride: n, rows, columns, words, ends: Ends::ADD };
                    let strip = &strips[strip * strip_stride(I::TILE_ROWS)..];
                    multiply::<I, true>(isa, strip, block, band, nothing);
                }
            }
        }
    }
}

/// One strip times each panel of a block. A `TRANSPOSED` strip is \[word, row\], and the other \[row, word\].
#[inline(always)]
fn multiply<I: Isa, const TRANSPOSED: bool>(
    isa: I,
    strip: &[f32],
    block: &[f32],
    band: Band<'_>,
    next: Upcoming,
) {
    let panel = 2 * I::LANES;
    let panels = band.columns.div_ceil(panel);
    assert!(strip.len() >= I::TILE_ROWS * if TRANSPOSED { DEPTH } else { ROW_STRIDE } && band.words <= DEPTH);
    assert!(block.len() >= panels * panel * band.words);
    assert!(band.output.len() >= (band.rows - 1) * band.stride + band.columns);
    let lines_per_panel = next.length.div_ceil(CACHE_LINE * panels);
    for index in 0..panels {
        let column = index * panel;
        let tile = Tile {
            left: strip.as_ptr(),
            right: block[column * band.words..].as_ptr(),
            output: band.output[column..].as_mut_ptr(),
            stride: band.stride,
            rows: band.rows,
            columns: (band.columns - column).min(panel),
            words: band.words,
            ends: Ends {
                bias: band.ends.bias.map(|bias| bias.wrapping_add(column)),
                gate: band.ends.gate.map(|gate| gate.wrapping_add(column)),
                ..band.ends
            },
            upcoming: next.start.wrapping_add(index * lines_per_panel * CACHE_LINE),
            upcoming_stride: next.stride,
            upcoming_lines: lines_per_panel,
        };
        // SAFETY: the asserts above bound the factors and the output, and those of the public calls the bias and
        // the gate, which has the output's shape.
        unsafe {
            match (I::TILE_ROWS, band.rows) {
                (_, ..=2) => tile.compute::<I, 2, TRANSPOSED>(isa),
                (_, ..=4) => tile.compute::<I, 4, TRANSPOSED>(isa),
                (6, _) => tile.compute::<I, 6, TRANSPOSED>(isa),
                (_, ..=8) => tile.compute::<I, 8, TRANSPOSED>(isa),
                _ => tile.compute::<I, 12, TRANSPOSED>(isa),
            }
        }
    }
}

struct Tile {
    left: *const f32,
    right: *const f32,
    output: *mut f32,
    stride: usize,
    rows: usize,
    columns: usize,
    words: usize,
    ends: Ends,
    /// This tile's share of the next strip's memory.
    upcoming: *const f32,
    upcoming_stride: usize,
    upcoming_lines: usize,
}

impl Tile {
    /// # Safety
    /// The factors have `ROWS` rows and a whole panel of `words`; the output and the gate have `rows` by `columns`.
    #[inline(always)]
    unsafe fn compute<I: Isa, const ROWS: usize, const TRANSPOSED: bool>(&self, isa: I) {
        let (row_step, word_step) = if TRANSPOSED { (1, I::TILE_ROWS) } else { (ROW_STRIDE, 1) };
        let mut sums = [[isa.zero(); 2]; ROWS];
        let (mut left, mut right) = (self.left, self.right);
        // The sum runs in a leg for each row, so that requests for memory are spread over it.
        let (leg, mut words_left) = (self.words.div_ceil(ROWS), self.words);
        for row in 0..ROWS {
            self.prefetch(isa, row);
            for _ in 0..leg.min(words_left) {
                // SAFETY: both pointers advance `words` times in all, within their factors.
                unsafe {
                    let halves =
                        [isa.read(right, I::LANES, 0.0), isa.read(right.add(I::LANES), I::LANES, 0.0)];
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let factor = isa.splat(*left.add(row * row_step));
                        *sums = [isa.dot(factor, halves[0], sums[0]), isa.dot(factor, halves[1], sums[1])];
                    }
                    (left, right) = (left.add(word_step), right.add(2 * I::LANES));
                }
            }
            words_left = words_left.saturating_sub(leg);
        }
        // SAFETY: the counts add up to `columns`.
        unsafe {
            if self.columns == 2 * I::LANES {
                self.store(isa, sums, [I::LANES; 2]);
            } else {
                self.store(isa, sums, [self.columns.min(I::LANES), self.columns.saturating_sub(I::LANES)]);
            }
        }
    }

    #[inline(always)]
    fn prefetch<I: Isa>(&self, isa: I, row: usize) {
        for at in (0..2 * I::LANES).step_by(CACHE_LINE) {
            isa.prefetch(self.output.wrapping_add(row * self.stride + at));
            if let Some(gate) = self.ends.gate {
                isa.prefetch(gate.wrapping_add(row * self.stride + at));
            }
        }
        for line in 0..self.upcoming_lines {
            isa.prefetch(self.upcoming.wrapping_add(row * self.upcoming_stride + line * CACHE_LINE));
        }
    }

    /// # Safety
    /// Each of `rows` rows of the output, of the gate, and the bias have the floats that `counts` add up to.
    #[inline(always)]
    unsafe fn store<I: Isa, const ROWS: usize>(
        &self,
        isa: I,
        sums: [[I::Vector; 2]; ROWS],
        counts: [usize; 2],
    ) {
        for (row, sums) in sums.into_iter().enumerate().take(self.rows) {
            for half in 0..2 {
                let (at, count, mut value) = (row * self.stride + half * I::LANES, counts[half], sums[half]);
                // SAFETY: as the caller vouches. With a count of 0 no memory is touched.
                unsafe {
                    if self.ends.adds_output {
                        value = value + isa.read(self.output.wrapping_add(at), count, 0.0);
                    }
                    if let Some(bias) = self.ends.bias {
                        value = value + isa.read(bias.wrapping_add(half * I::LANES), count, 0.0);
                    }
                    if self.ends.is_relu {
                        value = isa.zero().max(value);
                    }
                    if let Some(gate) = self.ends.gate {
                        let gate = isa.read(gate.wrapping_add(at), count, 0.0);
                        value = gate.if_above(isa.zero(), value, isa.zero());
                    }
                    isa.write(self.output.wrapping_add(at), count, value);
                }
            }
        }
    }
}

#[inline(always)]
fn exercise<I: Isa>(isa: I, repeats: usize) -> u64 {
    let factor = black_box(isa.splat(1e-3));
    let mut sums = black_box([factor; 24]);
    for _ in 0..repeats {
        for sum in &mut sums[..2 * I::TILE_ROWS] {
            *sum = isa.dot(factor, factor, *sum);
        }
    }
    black_box(sums);
    (2 * repeats * 2 * I::TILE_ROWS * I::LANES * I::FACTORS) as u64
}
