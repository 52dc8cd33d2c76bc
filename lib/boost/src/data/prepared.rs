//! Columns that a program has made ready for the trees, so that nothing is inferred, left out or derived.

use muster_collective::Collective;
use muster_cpu::{Pages, Simd};
use rayon::prelude::*;

use super::coding::Stored;
use super::inputs::Lookup;
use super::{Columns, Dataset, Feature, Omissions, Rows, Schema};
use crate::{Model, exact};

/// This rank's rows, as a number for each feature: NaN if missing, and for a category its position. Copies share the numbers.
#[derive(Clone)]
pub struct Prepared {
    pub(crate) rows: Rows,
}

impl Prepared {
    /// So many rows, without a column yet.
    pub fn new(rows: usize) -> Self {
        Self { rows: Rows { handles: (0..rows as u32).collect(), ..Rows::default() } }
    }

    /// Adds so many `columns`. `fill` is given the number of each among them, and room for a value for each row.
    pub fn extend(&mut self, columns: usize, fill: impl Fn(usize, &mut [f64]) + Sync) {
        let handles = &self.rows.handles;
        let column = |column| {
            let mut values = Pages::zeroed(handles.last().map_or(0, |&last| last as usize + 1));
            fill(column, &mut values[..handles.len()]);
            // A subset's values move up to their handles, from the last on.
            for (row, &handle) in
                handles.iter().enumerate().rev().take_while(|&(row, &handle)| row != handle as usize)
            {
                values[handle as usize] = values[row];
            }
            Some(Stored::Exact(values).into())
        };
        self.rows.stored.par_extend((0..columns).into_par_iter().map(column));
        self.rows.lookups.resize(self.rows.stored.len(), Lookup::Itself);
    }

    /// The rows for which `keep` holds, which is given their positions.
    pub fn subset(&self, keep: impl Fn(usize) -> bool) -> Self {
        Self { rows: self.rows.subset(keep) }
    }

    /// The same with `targets`, to train or validate on. There is one of the `features` for each column.
    pub fn labelled(&self, features: &[Feature], targets: Vec<f64>) -> Dataset {
        assert_eq!((features.len(), targets.len()), (self.rows.features(), self.rows.count()));
        Dataset {
            schema: Schema::of_features(features.to_vec()),
            remarks: None,
            omissions: Omissions::default(),
            columns: Columns::default(),
            rows: Rows { targets, ..self.rows.clone() },
            exact: None,
            is_prepared: true,
        }
    }
}

impl Schema {
    /// One of nothing but features.
    pub fn of_features(features: Vec<Feature>) -> Self {
        Self { features, ..Self::default() }
    }
}

impl Dataset {
    /// The same with a weight for each row, which is above 0. All ranks call it together.
    pub fn weighted(mut self, weights: Vec<f64>, collective: &dyn Collective) -> Self {
        let mean = exact::mean(&weights, collective);
        self.rows.weights = Some(weights.iter().map(|weight| weight / mean).collect());
        self.rows.given_weights = self.rows.weights.clone();
        self
    }

    /// The same with a group for each row, which a loss knows as the column `name`.
    pub fn grouped(mut self, name: &str, groups: Vec<u64>) -> Self {
        self.columns.loss_groups.push(name.to_owned());
        self.rows.groups.push((name.to_owned(), groups));
        self
    }
}

impl Model {
    /// The mean of each row, if it was trained on such columns.
    pub fn means_of(&self, inputs: &Prepared, simd: Simd) -> Vec<f64> {
        self.means(&inputs.rows, simd)
    }
}
