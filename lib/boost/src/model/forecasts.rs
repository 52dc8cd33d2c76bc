//! Forecasts of a table, whole or batch by batch.

use std::ops::Range;

use muster_cpu::Simd;
use muster_table::{Batches, Kind, Options, Request, Source, Table};

use super::{Forecast, Forecaster, Law, Model, Outlook};
use crate::data::Lexicon;
use crate::drift::Watch;
use crate::random::{Purpose, Stream};
use crate::{Breakage, Error, Explainer, Input, Omissions, Reading, Rows, Schema};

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

impl Query {
    pub(super) fn options<'a>(&self, schema: &'a Schema) -> Options<'a> {
        let mut options =
            Options { is_live: true, keeps_blank_rows: true, ..self.reading.over(schema.options()) };
        options.optional_fields.extend(self.has_targets.then_some(&*schema.target));
        options
    }

    pub(super) fn requests(&self, schema: &Schema, source: &Source) -> Result<Vec<Request>, Error> {
        let mut requests = if self.has_targets {
            schema.labelled_requests(source)?
        } else {
            schema.feature_requests(source)?
        };
        for name in &self.keep {
            requests.push(Request { column: source.column(name)?, kind: Kind::Verbatim });
        }
        Ok(requests)
    }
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
    kept: Range<usize>,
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

    /// What each feature adds to the [base](Explainer::base) in some of its `rows`, as [rows, bases, features]. The sums
    /// are the means before the link. It must be a batch of the `explainer`'s model.
    pub fn explain(&self, explainer: &Explainer, rows: Range<usize>) -> Vec<f64> {
        assert_eq!(self.cells.count(), self.rows.len(), "only a batch keeps its cells");
        let classes = self.probabilities.len() / self.rows.len().max(1);
        let outlook = Outlook {
            forecasts: self.rows[rows.clone()].to_vec(),
            probabilities: self.probabilities[rows.start * classes..rows.end * classes].to_vec(),
        };
        explainer.contributions(&self.cells.subset(|row| rows.contains(&row)), &outlook)
    }

    /// The cells of each column of [`Query::keep`].
    pub fn kept(&self) -> Vec<Vec<&str>> {
        self.kept.clone().map(|column| self.cells.table.texts(column)).collect()
    }
}

/// The [`Forecasts`] of a table, a few megabytes of it at a time, or from a pipe as its rows come.
pub struct ForecastBatches<'a> {
    predictor: Predictor<'a>,
    tables: Batches,
}

/// Forecasts the parts of a table in turn.
pub(super) struct Predictor<'a> {
    forecaster: Forecaster<'a>,
    lexicon: Lexicon<'a>,
    query: Query,
    rows: u64,
    pub omissions: Omissions,
    pub watch: Watch<'a>,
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
        let source = input.into().open(&query.options(&self.schema))?;
        let requests = query.requests(&self.schema, &source)?;
        let predictor = Predictor::new(self, query, Omissions::of(&source));
        Ok(ForecastBatches { predictor, tables: source.batches(requests) })
    }
}

impl ForecastBatches<'_> {
    /// The features that matter and have had no value in any batch so far.
    pub fn breakages(&self) -> Vec<Breakage> {
        self.predictor.watch.breakages()
    }

    /// What the batches so far held that the model does not use.
    pub fn omissions(self) -> Omissions {
        let Predictor { mut omissions, rows, .. } = self.predictor;
        omissions.row_after_empty_line.take_if(|row| *row > rows);
        omissions
    }
}

impl<'a> Iterator for ForecastBatches<'a> {
    type Item = Result<Forecasts<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.tables.next()?.map_err(Error::from).map(|table| self.predictor.forecast(table)))
    }
}

impl<'a> Predictor<'a> {
    pub fn new(model: &'a Model, query: Query, omissions: Omissions) -> Self {
        let forecaster = model.forecaster(query.simd.unwrap_or_else(Simd::fastest));
        Self {
            forecaster,
            lexicon: Lexicon::of(&model.schema),
            query,
            rows: 0,
            omissions,
            watch: Watch::new(model),
        }
    }

    /// `table` was read by [`Query::requests`].
    pub fn forecast(&mut self, table: Table) -> Forecasts<'a> {
        let Self { forecaster, query, omissions, .. } = self;
        let (model, first_row) = (forecaster.model, self.rows);
        self.rows += table.rows() as u64;
        if let Some(before) = table.first_empty_line() {
            omissions.row_after_empty_line.get_or_insert(first_row + before as u64 + 1);
        }
        let cells = self.lexicon.rows(table);
        omissions.add(&cells);
        self.watch.add(&cells);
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
    }
}
