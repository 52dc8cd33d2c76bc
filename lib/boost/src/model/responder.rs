//! Forecasts for JSON lines that come one by one, where a bad line must not end the others.

use muster_table::{Options, Problem, Request, Source};

use super::forecasts::Predictor;
use super::{Forecasts, Model, Query};
use crate::{Breakage, Error, Omissions};

/// A model that is ready for requests.
pub struct Responder<'a> {
    predictor: Predictor<'a>,
    source: Source,
    requests: Vec<Request>,
}

impl Model {
    /// It does not read the columns of [`Query::keep`], but knows that those are no misspelt features.
    pub fn responder(&self, mut query: Query) -> Result<Responder<'_>, Error> {
        let keep = std::mem::take(&mut query.keep);
        let mut options = Options { needs_a_feature: true, ..query.options(&self.schema) };
        options.unused_fields.extend(keep.iter().map(String::as_str));
        let source = Source::for_lines(&options);
        let requests = query.requests(&self.schema, &source)?;
        Ok(Responder { predictor: Predictor::new(self, query, Omissions::default()), source, requests })
    }
}

impl<'a> Responder<'a> {
    /// A forecast for each line of `text`, or what is wrong with the first that has none.
    pub fn answer(&mut self, text: &[u8]) -> Result<Forecasts<'a>, Problem> {
        Ok(self.predictor.forecast(self.source.read_lines(text, &self.requests)?))
    }

    /// The features that matter and have had no value in any request so far.
    pub fn breakages(&self) -> Vec<Breakage> {
        self.predictor.watch.breakages()
    }

    /// What the requests so far held that the model does not use.
    pub fn omissions(&self) -> &Omissions {
        &self.predictor.omissions
    }
}
