//! Sums cells by bin, which is most of the time of a fit.
//!
//! A histogram is one flat array, with the bins of each feature that the tree may use. It is cumulative: a
//! bin holds its own rows and those of the feature's bins before it. Such histograms still add and subtract,
//! and the search for a split becomes a loop without a dependency, which vectorises.

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use crate::bins::{BinnedTable, Code, Codes, PANEL_WIDTH, Panel};
use crate::simd::prefetch;

/// The most features in one pass over rows, so that their bins stay in the first-level cache.
const PASS_WIDTH: usize = 16;
/// The rows that take all their passes before the next do, so that they stay in the second-level cache.
const BLOCK_ROWS: usize = 4096;
/// How many rows ahead their codes and cells are asked for.
const LOOKAHEAD: usize = 64;

/// Where one feature's bins lie in a histogram.
#[derive(Clone, Debug)]
pub struct Slot {
    pub feature: usize,
    pub bins: Range<usize>,
}

/// The features of a tree's histograms, in ascending order.
pub struct Layout {
    pub slots: Vec<Slot>,
}

impl Layout {
    pub fn new(table: &BinnedTable, features: impl IntoIterator<Item = usize>) -> Self {
        let mut end = 0;
        let slot = |feature: usize| {
            let start = end;
            end += table.edges[feature].bins();
            Slot { feature, bins: start..end }
        };
        Self { slots: features.into_iter().map(slot).collect() }
    }

    pub fn bins(&self) -> usize {
        self.slots.last().map_or(0, |slot| slot.bins.end)
    }

    /// Overwrites `histogram` with the sums of `cells` at `rows`. Threads share the panels.
    pub fn build<const LANES: usize>(
        &self,
        table: &BinnedTable,
        cells: &[[i64; LANES]],
        rows: &[u32],
        mut histogram: &mut [[i64; LANES]],
    ) {
        let panels: Vec<_> = (self.slots.chunk_by(|a, b| a.feature / PANEL_WIDTH == b.feature / PANEL_WIDTH))
            .map(|slots| {
                let bins = slots.iter().map(|slot| slot.bins.len()).sum();
                (slots, histogram.split_off_mut(..bins).expect("the histogram has this layout"))
            })
            .collect();
        panels.into_par_iter().for_each(|(slots, histogram)| {
            match &table.panels[slots[0].feature / PANEL_WIDTH] {
                Panel::Narrow(codes) => build_panel(codes, slots, cells, rows, histogram),
                Panel::Wide(codes) => build_panel(codes, slots, cells, rows, histogram),
            }
        });
    }
}

thread_local! {
    /// Plain sums for one panel, all zero between uses. Each feature has room for any code, so that no index
    /// needs a check or an offset.
    static TALLY: RefCell<Vec<i64>> = const { RefCell::new(Vec::new()) };
}

fn build_panel<C: Code, const LANES: usize>(
    codes: &Codes<C>,
    slots: &[Slot],
    cells: &[[i64; LANES]],
    rows: &[u32],
    histogram: &mut [[i64; LANES]],
) {
    TALLY.with_borrow_mut(|tally| {
        tally.resize(tally.len().max(slots.len() * C::BINS * LANES), 0);
        let tally = tally.as_chunks_mut::<LANES>().0;
        let width = slots.len().div_ceil(slots.len().div_ceil(PASS_WIDTH));
        for rows in rows.chunks(BLOCK_ROWS) {
            for (slots, tally) in slots.chunks(width).zip(tally.chunks_mut(width * C::BINS)) {
                macro_rules! unrolled {
                    ($($width:literal)+) => {
                        match slots.len() {
                            $($width => pass::<C, LANES, $width>(codes, slots, cells, rows, tally),)+
                            _ => unreachable!("a pass has at most {PASS_WIDTH} features"),
                        }
                    };
                }
                unrolled!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
            }
        }
        let first = slots[0].bins.start;
        for (slot, tally) in slots.iter().zip(tally.chunks_mut(C::BINS)) {
            let tally = &mut tally[..slot.bins.len()];
            let mut sum = [0; LANES];
            for (bin, cell) in histogram[slot.bins.start - first..].iter_mut().zip(&*tally) {
                add(&mut sum, cell);
                *bin = sum;
            }
            tally.fill([0; LANES]);
        }
    });
}

/// Adds `rows` to the tallies of `WIDTH` features.
#[inline(never)]
fn pass<C: Code, const LANES: usize, const WIDTH: usize>(
    codes: &Codes<C>,
    slots: &[Slot],
    cells: &[[i64; LANES]],
    rows: &[u32],
    tally: &mut [[i64; LANES]],
) {
    let (by_row, stride) = (&*codes.by_row, codes.stride);
    let columns: [usize; WIDTH] = std::array::from_fn(|index| slots[index].feature % PANEL_WIDTH);
    let tally = &mut tally[..WIDTH * C::BINS];
    if columns[WIDTH - 1] - columns[0] == WIDTH - 1 {
        add_rows::<C, LANES, WIDTH>(&by_row[columns[0]..], stride, cells, rows, tally, |feature| feature);
    } else {
        let column = |feature: usize| columns[feature] % PANEL_WIDTH;
        add_rows::<C, LANES, WIDTH>(by_row, stride, cells, rows, tally, column);
    }
}

#[inline(always)]
fn add_rows<C: Code, const LANES: usize, const WIDTH: usize>(
    by_row: &[C],
    stride: usize,
    cells: &[[i64; LANES]],
    rows: &[u32],
    tally: &mut [[i64; LANES]],
    column: impl Fn(usize) -> usize,
) {
    for (index, &row) in rows.iter().enumerate() {
        if let Some(&ahead) = rows.get(index + LOOKAHEAD) {
            prefetch(by_row, ahead as usize * stride);
            prefetch(cells, ahead as usize);
        }
        let cell = cells[row as usize];
        let codes = &by_row[row as usize * stride..][..PANEL_WIDTH];
        for feature in 0..WIDTH {
            add(&mut tally[feature * C::BINS + codes[column(feature)].into() % C::BINS], &cell);
        }
    }
}

#[inline(always)]
fn add<const LANES: usize>(sum: &mut [i64; LANES], cell: &[i64; LANES]) {
    *sum = std::array::from_fn(|lane| sum[lane] + cell[lane]);
}
