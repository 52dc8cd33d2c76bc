//! Forecasts of a table, whole or batch by batch.

use muster_cpu::Simd;
use muster_table::{Batches, Kind, Options, Request};

use super::{Forecast, Law, Model};
use crate::{Error, Input, Omissions, Reading, Rows};

/// How to read a table to forecast, and what to bring along from it.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// How its text is written.
    pub reading: Reading,
    /// Whether to read the [targets](Forecasts::targets).
    pub has_targets: bool,
    /// Columns whose [text](Forecasts::kept) is wanted.
    pub keep: Vec<String>,
    /// The vector instructions to use; by default the fastest.
    pub simd: Option<Simd>,
}

/// A forecast for each of some consecutive rows.
pub struct Forecasts<'a> {
    /// Each row's mean and standard deviation.
    pub rows: Vec<Forecast>,
    /// What gives those their quantiles, densities and samples.
    pub law: Law<'a>,
    /// The number of the first in the whole table, from 0.
    pub first_row: u64,
    /// Each row's target, or NaN, if they were asked for.
    pub targets: Option<Vec<f64>>,
    cells: Rows,
    kept: std::ops::Range<usize>,
}

impl Forecasts<'_> {
    /// Each row's quantile at `level`, which lies between 0 and 1.
    pub fn quantiles(&self, level: f64) -> Vec<f64> {
        self.rows.iter().copied().map(self.law.quantile_function(level)).collect()
    }

    /// The cells of each column of [`Query::keep`].
    pub fn kept(&self) -> Vec<Vec<&str>> {
        self.kept.clone().map(|column| self.cells.table.texts(column)).collect()
    }
}

/// The [`Forecasts`] of a table, a few megabytes of it at a time, or from a pipe as its rows come.
pub struct ForecastBatches<'a> {
    model: &'a Model,
    query: Query,
    tables: Batches,
    rows: u64,
    omissions: Omissions,
}

impl Model {
    /// Forecasts every row of a table that has the model's features.
    pub fn forecast(&self, input: impl Into<Input>) -> Result<Forecasts<'_>, Error> {
        let mut rows = Vec::new();
        for batch in self.forecast_batches(input, Query::default())? {
            rows.append(&mut batch?.rows);
        }
        Ok(Forecasts {
            rows,
            law: self.law(),
            first_row: 0,
            targets: None,
            cells: Rows::default(),
            kept: 0..0,
        })
    }

    /// The same, in constant memory.
    pub fn forecast_batches(
        &self,
        input: impl Into<Input>,
        query: Query,
    ) -> Result<ForecastBatches<'_>, Error> {
        let schema = &self.schema;
        let mut options =
            Options { is_live: true, keeps_blank_rows: true, ..query.reading.over(schema.options()) };
        options.optional_fields.extend(query.has_targets.then_some(&*schema.target));
        let source = input.into().open(&options)?;
        let mut requests = if query.has_targets {
            schema.labelled_requests(&source)?
        } else {
            schema.feature_requests(&source)?
        };
        for name in &query.keep {
            requests.push(Request { column: source.column(name)?, kind: Kind::Verbatim });
        }
        let omissions = Omissions::of(&source);
        Ok(ForecastBatches { model: self, query, tables: source.batches(requests), rows: 0, omissions })
    }
}

impl ForecastBatches<'_> {
    /// What the batches so far held that the model does not use.
    pub fn omissions(mut self) -> Omissions {
        self.omissions.row_after_empty_line.take_if(|row| *row > self.rows);
        self.omissions
    }
}

impl<'a> Iterator for ForecastBatches<'a> {
    type Item = Result<Forecasts<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let Self { model, query, omissions, .. } = self;
        Some(self.tables.next()?.map_err(Error::from).map(|table| {
            let first_row = self.rows;
            self.rows += table.rows() as u64;
            if let Some(before) = table.first_empty_line() {
                omissions.row_after_empty_line.get_or_insert(first_row + before as u64 + 1);
            }
            let cells = Rows::unlabelled(table, &model.schema);
            omissions.add(&cells);
            let first_kept = cells.features() + usize::from(query.has_targets);
            Forecasts {
                rows: model.forecast_rows(&cells, query.simd.unwrap_or_else(Simd::fastest), omissions),
                law: model.law(),
                first_row,
                targets: query.has_targets.then(|| cells.column(cells.features())),
                kept: first_kept..first_kept + query.keep.len(),
                cells,
            }
        }))
    }
}
