//! The columns that a model was trained on, and how to find them in another table.

use muster_formats::table::{DecimalMark, Kind, Options, Request, Source};
use serde::{Deserialize, Serialize};

use crate::Error;

/// A model's view of a table. It is part of the model's file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The column that is forecast.
    pub target: String,
    /// The columns that it is forecast from.
    pub features: Vec<Feature>,
    /// The training table's other columns.
    pub ignored: Vec<String>,
}

/// One column that trees split on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    /// Its name in the header.
    pub name: String,
    /// For a column of words, those that are told apart, the most frequent first. A word's value is its
    /// position here, and any other word counts as missing.
    pub categories: Option<Vec<String>>,
}

impl Schema {
    /// How to open a table that should have these columns.
    pub fn options(&self, decimal: Option<DecimalMark>) -> Options<'_> {
        Options { expected_column: self.features.first().map(|feature| &*feature.name), decimal }
    }

    /// A request for each feature, found by name.
    pub fn feature_requests(&self, source: &Source) -> Result<Vec<Request>, Error> {
        let request = |feature: &Feature| {
            let kind = if feature.categories.is_some() { Kind::Word } else { Kind::Number };
            Ok(Request { column: source.column(&feature.name)?, kind })
        };
        let requests = self.features.iter().map(request).collect::<Result<Vec<_>, Error>>()?;
        // A tensor's names are only positions, so one column too many may have shifted all the others.
        if source.is_tensors()
            && let Some(column) = source.names().iter().rfind(|name| *name != "y")
            && !self.has_column(column)
        {
            return Err(Error::ExtraColumnInTensor {
                file: source.file().to_owned(),
                column: column.clone(),
            });
        }
        Ok(requests)
    }

    /// A request for each feature, and then one for the target.
    pub fn labelled_requests(&self, source: &Source) -> Result<Vec<Request>, Error> {
        let mut requests = self.feature_requests(source)?;
        requests.push(Request { column: source.column(&self.target)?, kind: Kind::Finite });
        Ok(requests)
    }

    /// Whether the training table had such a column.
    pub(super) fn has_column(&self, name: &str) -> bool {
        let features = self.features.iter().map(|feature| &feature.name);
        features.chain(&self.ignored).chain([&self.target]).any(|known| known == name)
    }
}
