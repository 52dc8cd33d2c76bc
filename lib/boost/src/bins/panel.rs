//! The codes of a few features, stored twice: by row for histograms, and by column for splitting rows.

use bytemuck::Pod;
use muster_cpu::Pages;
use rayon::prelude::*;

use super::Edges;
use crate::Rows;
use crate::settings::MAX_BINS;
use crate::simd::{Isa, WORD, rows_where};

/// The most features of a panel. A row of theirs lies within a cache line.
pub const PANEL_WIDTH: usize = 32;
/// Columns are stored in tiles of this many words, so that a thread can fill a tile on its own.
const TILE_WORDS: usize = 64;

/// The integer type that holds a bin's number.
pub trait Code: Pod + Ord + Into<usize> + Send + Sync {
    /// How many bins it is used for, at most: a power of two.
    const BINS: usize;

    fn of(bin: usize) -> Self;

    /// The rows of a word whose code lies from `low` to `high`.
    fn within(isa: impl Isa, codes: &[Self; WORD], low: Self, high: Self) -> u64;
}

impl Code for u8 {
    const BINS: usize = 256;

    #[inline(always)]
    fn of(bin: usize) -> Self {
        bin as u8
    }

    #[inline(always)]
    fn within(isa: impl Isa, codes: &[u8; WORD], low: u8, high: u8) -> u64 {
        isa.within(codes, low, high)
    }
}

impl Code for u16 {
    const BINS: usize = MAX_BINS;

    #[inline(always)]
    fn of(bin: usize) -> Self {
        bin as u16
    }

    #[inline(always)]
    fn within(_: impl Isa, codes: &[u16; WORD], low: u16, high: u16) -> u64 {
        rows_where(codes, |code| code.wrapping_sub(low) <= high - low)
    }
}

/// A panel, in the narrowest type that its bins fit.
pub enum Panel {
    Narrow(Codes<u8>),
    Wide(Codes<u16>),
}

impl Panel {
    /// Bins the features from `first` on, one for each of `edges`.
    pub fn new(rows: &Rows, first: usize, edges: &[Edges]) -> Self {
        match edges.iter().all(|edges| edges.bins() <= u8::BINS) {
            true => Self::Narrow(Codes::new(rows, first, edges)),
            false => Self::Wide(Codes::new(rows, first, edges)),
        }
    }

    pub fn by_row(&self) -> RowBytes<'_> {
        match self {
            Self::Narrow(codes) => RowBytes { bytes: &codes.by_row, stride: codes.stride, is_wide: false },
            Self::Wide(codes) => RowBytes {
                bytes: bytemuck::cast_slice(&codes.by_row),
                stride: 2 * codes.stride,
                is_wide: true,
            },
        }
    }

    pub fn row_bytes(&self, row: usize) -> &[u8] {
        let RowBytes { bytes, stride, .. } = self.by_row();
        &bytes[row * stride..][..stride]
    }
}

/// A panel's codes by row. A row takes `stride` bytes, and a code two if it `is_wide`.
pub struct RowBytes<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    pub is_wide: bool,
}

pub struct Codes<C> {
    /// [rows, stride], and padding that lets [`PANEL_WIDTH`] codes be read from any column of any row.
    pub by_row: Pages<C>,
    /// The width, rounded up so that no row straddles two cache lines.
    pub stride: usize,
    /// [tiles, width, TILE_WORDS, WORD]
    by_column: Pages<C>,
    width: usize,
}

impl<C: Code> Codes<C> {
    fn new(rows: &Rows, first: usize, edges: &[Edges]) -> Self {
        const TILE: usize = TILE_WORDS * WORD;
        let (width, stride) = (edges.len(), edges.len().next_power_of_two());
        let mut by_row = Pages::zeroed(rows.count() * stride + 2 * PANEL_WIDTH);
        let mut by_column = Pages::zeroed(rows.count().next_multiple_of(TILE) * width);
        let tiles = (
            rows.handles.par_chunks(TILE),
            by_row.par_chunks_mut(TILE * stride),
            by_column.par_chunks_mut(TILE * width),
        );
        tiles.into_par_iter().for_each(|(handles, by_row, by_column)| {
            let (mut values, mut bins) = ([0.0; WORD], [0; WORD]);
            for (word, (handles, by_row)) in
                handles.chunks(WORD).zip(by_row.chunks_mut(WORD * stride)).enumerate()
            {
                for (column, edges) in edges.iter().enumerate() {
                    rows.gather(first + column, handles, &mut values);
                    edges.encode(&values, &mut bins);
                    let codes = bins.map(|bin| C::of(bin as usize));
                    by_column[column * TILE + word * WORD..][..WORD].copy_from_slice(&codes);
                    by_row.chunks_exact_mut(stride).zip(codes).for_each(|(row, code)| row[column] = code);
                }
            }
        });
        Self { by_row, stride, by_column, width }
    }

    /// The codes of one column in `N` rows, which start at a multiple of that. Rows past the table's end have any code.
    #[inline(always)]
    pub fn run<const N: usize>(&self, column: usize, first_row: usize) -> &[C; N] {
        const TILE: usize = TILE_WORDS * WORD;
        let start = (first_row / TILE * self.width + column) * TILE + first_row % TILE;
        self.by_column[start..].first_chunk().expect("tiles are whole")
    }

    /// Looks up the words of one column. Rows past the table's end have any code.
    #[inline(always)]
    pub fn column<'a>(&'a self, column: usize) -> impl Fn(usize) -> &'a [C; WORD] {
        let (words, width) = (self.by_column.as_chunks().0, self.width);
        move |word| &words[(word / TILE_WORDS * width + column) * TILE_WORDS + word % TILE_WORDS]
    }
}
