//! Keeps a huge table's numbers as their bins, a byte each, so that it is never in memory as floats.
//!
//! The first reading learns what the columns hold, and drops their numbers but for the sample that bins come from. The
//! second parses straight into those. Trees see only bins, so they are the same as from the floats.

use std::sync::Arc;

use muster_collective::Collective;
use muster_cpu::Pages;
use muster_table::{Kind, Request, Share, Table};
use rayon::prelude::*;

use super::sample::Sample;
use super::sortedness::Sortedness;
use super::{Rows, Schema, identifiers};
use crate::bins::{self, Binning, Code, Edges};
use crate::simd::WORD;
use crate::{Error, TreeSettings, heap};

/// A table is huge from so many cells of numbers on, unless the sample would be most of its rows.
pub const HUGE_CELLS: u64 = 1 << 24;
const HUGE_ROWS: u64 = 1 << 17;

/// A column's values by handle, where its table lacks them.
pub enum Stored {
    Exact(Pages<f64>),
    /// Of these handles only.
    Sampled(Arc<[u32]>, Vec<f64>),
    Coded(Pages<u8>, Arc<Levels>),
}

/// A feature's bins, and for each a value that lies in it.
pub struct Levels {
    pub edges: Edges,
    values: Vec<f64>,
}

impl Levels {
    /// They are whole numbers where they can be, as counts and flags are.
    fn new(edges: Edges) -> Self {
        let thresholds = &edges.thresholds;
        let first = thresholds.first().map_or(0.0, |upper| (upper.ceil() - 1.0).min(upper.next_down()));
        let uppers = thresholds.iter().skip(1).chain([&f64::INFINITY]);
        let others = thresholds
            .iter()
            .zip(uppers)
            .map(|(&lower, &upper)| if lower.ceil() < upper { lower.ceil() } else { lower });
        Self { values: [f64::NAN, first].into_iter().chain(others).collect(), edges }
    }

    /// The edge that divides the true values as `threshold` divides these.
    pub fn edge_for(&self, threshold: f64) -> f64 {
        self.edges.threshold_after(
            self.values[1..].partition_point(|&value| value < threshold).min(self.edges.thresholds.len()),
        )
    }
}

impl Stored {
    pub fn gather(&self, handles: &[u32], out: &mut [f64]) {
        let pairs = out.iter_mut().zip(handles);
        match self {
            Self::Exact(values) => pairs.for_each(|(value, &row)| *value = values[row as usize]),
            Self::Sampled(own, values) => {
                pairs.for_each(|(value, row)| *value = values[own.partition_point(|own| own < row)])
            }
            Self::Coded(codes, levels) => {
                pairs.for_each(|(value, &row)| *value = levels.values[usize::from(codes[row as usize])])
            }
        }
    }
}

/// Reads a rank's share again, by the requests that gave its table.
pub struct Rereader {
    pub share: Share,
    pub requests: Vec<Request>,
}

impl Rereader {
    /// Calls `visit` with the rows of `table`, a piece at a time, and with the handle of the piece's first.
    fn pieces(&self, table: &Table, mut visit: impl FnMut(&Table, usize)) -> Result<(), Error> {
        if !table.has_dropped_numbers() {
            visit(table, 0);
            return Ok(());
        }
        let (mut first, mut fits) = (0, true);
        self.share.read_pieces(&self.requests, &mut |piece| {
            fits &= first + piece.rows() <= table.rows();
            if fits {
                visit(&piece, first);
            }
            first += piece.rows();
        })?;
        if first == table.rows() { Ok(()) } else { Err(Error::ChangedWhileRead) }
    }
}

/// Whether the numbers of all ranks' `table` are to be coded, whose features were read by these `requests`.
pub fn is_huge(table: &Table, requests: &[Request], max_bin: usize, collective: &dyn Collective) -> bool {
    let rows: u64 = collective.gather(table.rows() as u64).iter().sum();
    max_bin <= u8::BINS && rows >= HUGE_ROWS && rows * of_numbers(requests).len() as u64 >= HUGE_CELLS
}

impl Rows {
    /// Codes the features of numbers. Bins are placed by `weighted`, which are the same rows with their weights.
    pub(super) fn code_numbers(
        &mut self,
        mut weighted: Self,
        schema: &Schema,
        settings: &TreeSettings,
        reader: &Rereader,
        mut sample: Sample,
        collective: &dyn Collective,
    ) -> Result<(), Error> {
        let features = of_numbers(&reader.requests[..schema.features.len()]);
        let positions = bins::sampled_rows(&weighted, settings, collective);
        let wanted = Vec::from_iter(positions.iter().map(|&row| weighted.handles[row]));
        if !sample.has(&wanted) {
            sample = Sample::new(schema.features.len());
            reader.pieces(&self.table, |piece, first| {
                sample.add(piece, first, |row| wanted.binary_search(&row).is_ok())
            })?;
        }
        let handles: Arc<[u32]> = sample.handles.into();
        for (feature, values) in sample
            .columns
            .into_iter()
            .enumerate()
            .filter(|(feature, _)| features.binary_search(feature).is_ok())
        {
            weighted.store(feature, Stored::Sampled(handles.clone(), values));
        }
        let edges = bins::agree_on_edges(
            &weighted,
            weighted.weights(),
            schema,
            settings,
            Binning::WithCodes,
            collective,
        );
        let orders =
            Sortedness::agree(&weighted.subset(|row| positions.binary_search(&row).is_ok()), collective);
        drop(weighted);
        heap::trim_after(self.count());

        // Whether a feature only numbers the rows is judged from its exact values.
        let room = |&feature: &usize| match orders[feature].is_serial()
            || identifiers::may_name_rows(&schema.features[feature].name)
        {
            true => Stored::Exact(Pages::zeroed(self.table.rows())),
            false => {
                Stored::Coded(Pages::zeroed(self.table.rows()), Levels::new(edges[feature].clone()).into())
            }
        };
        let mut columns = Vec::from_iter(features.iter().map(room));
        reader.pieces(&self.table, |piece, first| {
            let rows = Vec::from_iter(0..piece.rows() as u32);
            (&mut columns, &features).into_par_iter().for_each(|(column, &feature)| match column {
                Stored::Coded(codes, levels) => {
                    let (mut values, mut bins) = ([0.0; WORD], [0; WORD]);
                    for (rows, codes) in rows.chunks(WORD).zip(codes[first..][..rows.len()].chunks_mut(WORD))
                    {
                        piece.gather(feature, rows, &mut values);
                        levels.edges.encode(&values, &mut bins);
                        codes.iter_mut().zip(bins).for_each(|(code, bin)| *code = bin as u8);
                    }
                }
                Stored::Sampled(..) => unreachable!("it has room for every row"),
                Stored::Exact(values) => piece.gather(feature, &rows, &mut values[first..]),
            });
        })?;
        features.into_iter().zip(columns).for_each(|(feature, column)| self.store(feature, column));
        Ok(())
    }
}

fn of_numbers(requests: &[Request]) -> Vec<usize> {
    (0..requests.len())
        .filter(|&at| matches!(requests[at].kind, Kind::Number | Kind::Lenient | Kind::Measured(_)))
        .collect()
}
