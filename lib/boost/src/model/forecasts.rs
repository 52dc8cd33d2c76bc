//! Forecasts of a table, whole or batch by batch.

use muster_cpu::Simd;
use muster_table::{Batches, Kind, Options, Request};

use super::{Forecast, Forecaster, Law, Model, Outlook};
use crate::random::{Purpose, Stream};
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
    /// Each row's mean and standard deviation. The mean of two classes is the probability of the second, and that of
    /// more is the probability of the likeliest.
    pub rows: Vec<Forecast>,
    /// For each row in turn, the probability of each of the model's [classes](crate::Schema::classes).
    pub probabilities: Vec<f64>,
    /// What gives those their quantiles, densities and samples.
    pub law: Law<'a>,
    /// The number of the first in the whole table, from 0.
    pub first_row: u64,
    /// Each row's target, or NaN, if they were asked for. That of a class is its number, or -1 if the model lacks it.
    pub targets: Option<Vec<f64>>,
    cells: Rows,
    kept: std::ops::Range<usize>,
}

impl Forecasts<'_> {
    /// Each row's quantile at `level`, which lies between 0 and 1.
    pub fn quantiles(&self, level: f64) -> Vec<f64> {
        self.rows.iter().copied().map(self.law.quantile_function(level)).collect()
    }

    /// One row's probability of each class, and the number of the likeliest.
    pub fn classes(&self, row: usize) -> (&[f64], usize) {
        let count = self.probabilities.len() / self.rows.len();
        let probabilities = &self.probabilities[row * count..][..count];
        (probabilities, Outlook::likeliest(probabilities))
    }

    /// Endless draws from one row's classes, which depend on nothing else but `seed` and the row's number.
    pub fn class_samples(&self, row: usize, seed: u64) -> impl Iterator<Item = usize> {
        let stream = Stream::new(seed, Purpose::Forecast).fork(self.first_row + row as u64);
        let (probabilities, likeliest) = self.classes(row);
        (0..).map(move |draw| {
            let mut level = stream.uniform(draw);
            let is_reached = |probability: &f64| {
                level -= probability;
                level < 0.0
            };
            probabilities.iter().position(is_reached).unwrap_or(likeliest)
        })
    }

    /// The density of one row's forecast at its target, or the probability of that; NaN without a target.
    pub fn density(&self, row: usize) -> f64 {
        match self.targets.as_ref().map_or(f64::NAN, |targets| targets[row]) {
            target if target.is_nan() => f64::NAN,
            target if self.probabilities.is_empty() => self.law.density(self.rows[row], target),
            ..0.0 => 0.0,
            class => self.classes(row).0[class as usize],
        }
    }

    /// The cells of each column of [`Query::keep`].
    pub fn kept(&self) -> Vec<Vec<&str>> {
        self.kept.clone().map(|column| self.cells.table.texts(column)).collect()
    }
}

/// The [`Forecasts`] of a table, a few megabytes of it at a time, or from a pipe as its rows come.
pub struct ForecastBatches<'a> {
    forecaster: Forecaster<'a>,
    query: Query,
    tables: Batches,
    rows: u64,
    omissions: Omissions,
}

impl Model {
    /// Forecasts every row of a table that has the model's features.
    pub fn forecast(&self, input: impl Into<Input>) -> Result<Forecasts<'_>, Error> {
        let (mut rows, mut probabilities) = (Vec::new(), Vec::new());
        for batch in self.forecast_batches(input, Query::default())? {
            let batch = batch?;
            rows.extend(batch.rows);
            probabilities.extend(batch.probabilities);
        }
        Ok(Forecasts {
            rows,
            probabilities,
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
        let forecaster = self.forecaster(query.simd.unwrap_or_else(Simd::fastest));
        Ok(ForecastBatches { forecaster, query, tables: source.batches(requests), rows: 0, omissions })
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
        let Self { forecaster, query, omissions, .. } = self;
        let model = forecaster.model;
        Some(self.tables.next()?.map_err(Error::from).map(|table| {
            let first_row = self.rows;
            self.rows += table.rows() as u64;
            if let Some(before) = table.first_empty_line() {
                omissions.row_after_empty_line.get_or_insert(first_row + before as u64 + 1);
            }
            let cells = Rows::unlabelled(table, &model.schema);
            omissions.add(&cells);
            let first_kept = cells.features() + usize::from(query.has_targets);
            let Outlook { forecasts, probabilities } = forecaster.outlook(&cells, omissions);
            Forecasts {
                rows: forecasts,
                probabilities,
                law: model.law(),
                first_row,
                targets: query.has_targets.then(|| model.schema.targets_in(&cells.table)),
                kept: first_kept..first_kept + query.keep.len(),
                cells,
            }
        }))
    }
}
