//! Features as small integer codes, made once and then only read, by any number of fits.

mod codes;
mod edges;
mod panel;
mod route;

use std::ops::Range;

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

pub use edges::{Binning, Edges, MISSING_BIN, agree_on_edges, sample_of, sampled_rows};
pub use panel::{Code, Codes, PANEL_WIDTH, Panel, RowBytes};

use crate::Rows;
use crate::random::{Purpose, Stream};
use crate::simd::WORD;

/// This rank's rows of a training table, binned by edges that all ranks share.
pub struct BinnedTable {
    pub(crate) edges: Vec<Edges>,
    /// [`PANEL_WIDTH`] features each, but for the last.
    pub(crate) panels: Vec<Panel>,
    /// The numbers that this rank's rows have in the whole table.
    pub(crate) numbers: Range<u64>,
    pub(crate) total_rows: u64,
}

impl BinnedTable {
    /// Bins `rows`. All ranks call it together.
    pub fn new(rows: &Rows, edges: Vec<Edges>, collective: &dyn Collective) -> Self {
        let panels = (edges.par_chunks(PANEL_WIDTH).enumerate())
            .map(|(panel, edges)| Panel::new(rows, panel * PANEL_WIDTH, edges))
            .collect();
        Self {
            edges,
            panels,
            numbers: rows.numbers_among_all(collective),
            total_rows: rows.total(collective),
        }
    }

    pub(crate) fn rows(&self) -> usize {
        (self.numbers.end - self.numbers.start) as usize
    }

    pub(crate) fn words(&self) -> usize {
        self.rows().div_ceil(WORD)
    }

    /// A hash of all ranks' edges and codes, and of the targets and extras of their `rows`, however they are divided.
    pub(crate) fn fingerprint(&self, rows: &Rows, collective: &dyn Collective) -> u64 {
        let stream = Stream::new(0, Purpose::Fingerprint);
        let hash_row = |(row, target): (usize, &f64)| {
            let start =
                rows.hash_of_extras(row, stream.fork(self.numbers.start + row as u64).fork(target.to_bits()));
            let hash = self
                .panels
                .iter()
                .fold(start, |hash, panel| hash.fork(crc32fast::hash(panel.row_bytes(row)).into()));
            hash.bits(0)
        };
        let own = rows.targets.par_iter().enumerate().map(hash_row).reduce(|| 0, u64::wrapping_add);
        let mut halves = [(own >> 32) as i64, i64::from(own as u32)];
        collective.all_reduce(Reduction::Sum, &mut halves);
        let sum = ((halves[0] as u64) << 32).wrapping_add(halves[1] as u64);
        let thresholds = self.edges.iter().flat_map(|edges| &edges.thresholds);
        thresholds.fold(stream, |hash, threshold| hash.fork(threshold.to_bits())).bits(sum)
    }
}
