//! The rows of a huge table that its bins come from.
//!
//! Which those are follows from their numbers among the rows that training uses, and from the count of those. Neither is
//! known while the table is first read. But on the first rank they are usually the table's own, so it is worth a guess.

use muster_table::Table;

use crate::{TreeSettings, bins};

#[derive(Default)]
pub struct Sample {
    /// In ascending order.
    pub handles: Vec<u32>,
    /// Each feature's values at those.
    pub columns: Vec<Vec<f64>>,
    /// The table's rows when it last dropped those that had become unlikely.
    thinned_at: usize,
}

impl Sample {
    pub fn new(features: usize) -> Self {
        Self { columns: vec![Vec::new(); features], ..Self::default() }
    }

    /// Adds the rows of a `piece` that are `wanted` by their handles, which start at `first`.
    pub fn add(&mut self, piece: &Table, first: usize, wanted: impl Fn(u32) -> bool) {
        let rows =
            Vec::from_iter((0..piece.rows() as u32).filter(|row| wanted(row.wrapping_add(first as u32))));
        let before = self.handles.len();
        self.handles.extend(rows.iter().map(|row| row.wrapping_add(first as u32)));
        for (feature, values) in self.columns.iter_mut().enumerate() {
            values.resize(self.handles.len(), 0.0);
            piece.gather(feature, &rows, &mut values[before..]);
        }
    }

    /// Adds those that would be wanted if the table ended with this piece, which include all that are if it goes on.
    pub fn guess(&mut self, piece: &Table, first: usize, settings: &TreeSettings) {
        let rows = first + piece.rows();
        let is_sampled = bins::sample_of(rows as u64, settings);
        self.add(piece, first, |row| is_sampled(row.into()));
        if rows > self.thinned_at + self.thinned_at / 8 {
            self.thinned_at = rows;
            let stays = Vec::from_iter(self.handles.iter().map(|&row| is_sampled(row.into())));
            keep(&mut self.handles, &stays);
            self.columns.iter_mut().for_each(|values| keep(values, &stays));
        }
    }

    pub fn has(&self, handles: &[u32]) -> bool {
        !self.handles.is_empty() && handles.iter().all(|row| self.handles.binary_search(row).is_ok())
    }
}

fn keep<T>(values: &mut Vec<T>, stays: &[bool]) {
    let mut stays = stays.iter();
    values.retain(|_| stays.next() == Some(&true));
}
