//! Copies the factors of a product into the order in which its inner loop reads them.
//!
//! A *word* is what one lane holds of a factor: an `f32`, or the bfloat16 of two successive depths. The right
//! factor is cut into blocks of [`DEPTH`] words, and those into *panels* two vectors wide, padded with zeros.

use super::vector::{Isa, MOST_LANES, Vector};
use super::{Buffer, Cpu, dispatch_factors};

/// The words of depth that a tile sums before it is stored. Its rows of the left factor then fit the first cache.
pub const DEPTH: usize = 256;

/// A matrix that is the right factor of many products: weights are packed once per update.
#[derive(Debug)]
pub struct Packed {
    pub(super) words: Buffer,
    pub(super) depth: usize,
    pub(super) columns: usize,
}

impl Packed {
    /// Room for a matrix of `depth` rows.
    pub fn new(depth: usize, columns: usize) -> Self {
        Self { words: Buffer::zeroed(depth * columns.next_multiple_of(2 * MOST_LANES)), depth, columns }
    }

    /// Makes it the room for another matrix, which is no larger than its first.
    pub(super) fn reshape(&mut self, depth: usize, columns: usize) {
        assert!(depth * columns.next_multiple_of(2 * MOST_LANES) <= self.words.len());
        (self.depth, self.columns) = (depth, columns);
    }

    /// Takes its values from `matrix` \[depth, columns\], or from its transpose. Products must use the same `cpu`.
    pub fn fill(&mut self, cpu: Cpu, matrix: &[f32], is_transposed: bool) {
        assert_eq!(matrix.len(), self.depth * self.columns);
        match is_transposed {
            true => dispatch_factors!(cpu, |isa| self.fill_transposed_with(isa, matrix)),
            false => dispatch_factors!(cpu, |isa| self.fill_with(isa, matrix)),
        }
    }

    #[inline(always)]
    fn fill_with<I: Isa>(&mut self, isa: I, matrix: &[f32]) {
        // A stripe of panels at a time, so that the writes are few streams.
        const STRIPE: usize = 256;
        let padded = self.columns.next_multiple_of(2 * I::LANES);
        for (block, rows) in matrix.chunks(DEPTH * I::FACTORS * self.columns).enumerate() {
            let words = (rows.len() / self.columns).div_ceil(I::FACTORS);
            for first in (0..self.columns).step_by(STRIPE) {
                let to = &mut self.words[block * DEPTH * padded + first * words..];
                pack_panels(isa, rows, self.columns, first..self.columns.min(first + STRIPE), to);
            }
        }
    }

    #[inline(always)]
    fn fill_transposed_with<I: Isa>(&mut self, isa: I, matrix: &[f32]) {
        let (panel, all_words) = (2 * I::LANES, self.depth.div_ceil(I::FACTORS));
        let padded = self.columns.next_multiple_of(panel);
        let to = &mut *self.words;
        for column in (0..padded).step_by(I::LANES) {
            for word in (0..all_words).step_by(I::LANES) {
                let mut square = [isa.zero(); MOST_LANES];
                for (lane, vector) in square[..I::LANES].iter_mut().enumerate() {
                    if column + lane < self.columns {
                        *vector =
                            load_words(isa, &matrix[(column + lane) * self.depth..][..self.depth], word);
                    }
                }
                let block = word - word % DEPTH;
                let start = block * padded + (column - column % panel) * DEPTH.min(all_words - block);
                for (row, &vector) in isa.transpose(square)[..I::LANES].iter().enumerate() {
                    if word + row < all_words {
                        let at = start + (word % DEPTH + row) * panel + column % panel;
                        isa.store(to, at, I::LANES, vector);
                    }
                }
            }
        }
    }
}

/// The floats of `values` from `at` on, with zeros past their end.
#[inline(always)]
fn load_rest<I: Isa>(isa: I, values: &[f32], at: usize) -> I::Vector {
    let count = values.len().saturating_sub(at).min(I::LANES);
    // SAFETY: `count` floats lie within the slice, and with none nothing is read.
    unsafe { isa.read(values.as_ptr().wrapping_add(at), count, 0.0) }
}

/// The words from `word` on of a row that runs along the depth.
#[inline(always)]
pub fn load_words<I: Isa>(isa: I, row: &[f32], word: usize) -> I::Vector {
    match I::FACTORS {
        1 => load_rest(isa, row, word),
        _ => isa.pair_neighbours(load_rest(isa, row, 2 * word), load_rest(isa, row, 2 * word + I::LANES)),
    }
}

/// The words from column `at` on, of the one or two `rows` that make a word of depth.
#[inline(always)]
fn load_across<I: Isa>(isa: I, rows: [&[f32]; 2], at: usize) -> I::Vector {
    if I::FACTORS == 1 {
        return load_rest(isa, rows[0], at);
    }
    let (first, second) = load_rest(isa, rows[0], at).zip(load_rest(isa, rows[1], at));
    isa.pair_neighbours(first, second)
}

/// The given columns of the rows that make `word`. An odd last row has an empty partner.
#[inline(always)]
fn rows_of_word<'a, I: Isa>(
    matrix: &'a [f32],
    width: usize,
    columns: &Columns,
    word: usize,
) -> [&'a [f32]; 2] {
    let start = word * I::FACTORS * width;
    let second = matrix.get(start + width + columns.start..start + width + columns.end);
    [&matrix[start..][columns.clone()], second.unwrap_or_default()]
}

type Columns = std::ops::Range<usize>;

/// How many rows ahead a copy asks for memory. Rows lie too far apart for the CPU to guess.
const AHEAD: usize = 8;

/// Packs some columns of `matrix`, a block of at most [`DEPTH`] words, as \[panel, word, lane\].
#[inline(always)]
pub fn pack_panels<I: Isa>(isa: I, matrix: &[f32], width: usize, columns: Columns, to: &mut [f32]) {
    let (panel, words) = (2 * I::LANES, (matrix.len() / width).div_ceil(I::FACTORS));
    for word in 0..words {
        let rows = rows_of_word::<I>(matrix, width, &columns, word);
        for at in (0..columns.len()).step_by(panel) {
            for half in [0, I::LANES] {
                for row in &rows[..I::FACTORS] {
                    isa.prefetch(row.as_ptr().wrapping_add(AHEAD * width + at + half));
                }
                isa.store(to, at * words + word * panel + half, I::LANES, load_across(isa, rows, at + half));
            }
        }
    }
}

/// The floats between two strips of [`pack_strips`]. One vector more takes the last word's overhang, and keeps
/// strips out of each other's cache sets.
pub const fn strip_stride(tile_rows: usize) -> usize {
    DEPTH * tile_rows + MOST_LANES
}

/// Packs some columns of `matrix` as the rows of a left factor: \[strip, word, row of the tile\].
#[inline(always)]
pub fn pack_strips<I: Isa>(isa: I, matrix: &[f32], width: usize, columns: Columns, to: &mut [f32]) {
    for word in 0..(matrix.len() / width).div_ceil(I::FACTORS) {
        let rows = rows_of_word::<I>(matrix, width, &columns, word);
        for (strip, first) in (0..columns.len()).step_by(I::TILE_ROWS).enumerate() {
            let start = strip * strip_stride(I::TILE_ROWS) + word * I::TILE_ROWS;
            for row in &rows[..I::FACTORS] {
                isa.prefetch(row.as_ptr().wrapping_add(AHEAD * width + first));
            }
            // The lanes past the strip's rows are overwritten by the next word.
            for at in (0..I::TILE_ROWS).step_by(I::LANES) {
                isa.store(to, start + at, I::LANES, load_across(isa, rows, first + at));
            }
        }
    }
}
