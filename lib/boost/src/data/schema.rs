//! The columns that a model was trained on, and how to find them in another table.

use muster_formats::table::{DateOrder, DecimalMark, Heading, Kind, Options, Request, Source};
use serde::{Deserialize, Serialize};

use crate::Error;

/// A model's view of a table. It is part of the model's file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The column that is forecast.
    pub target: String,
    /// The columns that it is forecast from.
    pub features: Vec<Feature>,
    /// The training table's other columns.
    pub ignored: Vec<String>,
    /// Whether the target was written as `true` and `false`, or `yes` and `no`.
    #[serde(default)]
    pub has_boolean_target: bool,
    /// Whether the training table was text without a header.
    #[serde(default)]
    pub is_headerless: bool,
    /// The columns whose dates started with a day or a month, and with which.
    #[serde(default)]
    pub date_orders: Vec<(String, DateOrder)>,
}

/// One column that trees split on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    /// Its name in the header.
    pub name: String,
    /// For a column of words, those that are told apart, the most frequent first. A word's value is its
    /// position here, and any other word counts as missing.
    pub categories: Option<Vec<String>>,
    /// What a column without categories holds.
    #[serde(default)]
    pub form: Form,
}

/// How the cells of an ordered feature become numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// They are numbers.
    #[default]
    Number,
    /// The user declared them numbers, so words count as missing.
    Lenient,
    /// They are 1 if true and 0 if false.
    Boolean,
    /// They are seconds since 1970.
    Date,
}

impl Schema {
    /// How to open a table that should have these columns.
    pub fn options(&self, decimal: Option<DecimalMark>) -> Options<'_> {
        let names = self.features.iter().map(|feature| &*feature.name);
        let expected_column = names.clone().next();
        let heading = match expected_column {
            _ if self.is_headerless => Heading::Unlikely,
            // Such a name is no position here, and its header will look like values.
            Some(name) if name.parse::<i64>().is_ok() => Heading::Present,
            _ => Heading::Likely,
        };
        Options { expected_column, decimal, heading, optional_fields: names.collect(), ..Options::default() }
    }

    /// A request for each feature, found by name, or by position where there are no names.
    pub fn feature_requests(&self, source: &Source) -> Result<Vec<Request>, Error> {
        let columns = self.feature_columns(source)?.into_iter().zip(&self.features);
        Ok(columns.map(|(column, feature)| Request { column, kind: self.kind(feature, source) }).collect())
    }

    /// A request for each feature, and then one for the target.
    pub fn labelled_requests(&self, source: &Source) -> Result<Vec<Request>, Error> {
        let mut requests = self.feature_requests(source)?;
        let column = source.column(&self.target)?;
        if requests.iter().any(|request| request.column == column) {
            return Err(Error::TargetLeftOut { file: source.file().to_owned(), target: self.target.clone() });
        }
        requests.push(Request { column, kind: self.target_kind() });
        Ok(requests)
    }

    pub(super) fn target_kind(&self) -> Kind {
        if self.has_boolean_target { Kind::Boolean } else { Kind::Finite }
    }

    pub(super) fn kind(&self, feature: &Feature, source: &Source) -> Kind {
        match feature.form {
            _ if feature.categories.is_some() => Kind::Word,
            Form::Number => Kind::Number,
            Form::Lenient => Kind::Lenient,
            Form::Boolean => Kind::Boolean,
            Form::Date => Kind::Date(source.date_order().or(self.date_order(&feature.name))),
        }
    }

    /// What a column's dates started with in the training table, unless it was the year.
    pub fn date_order(&self, column: &str) -> Option<DateOrder> {
        let column = column.to_lowercase();
        self.date_orders.iter().find(|(name, _)| name.to_lowercase() == column).map(|&(_, order)| order)
    }

    fn feature_columns(&self, source: &Source) -> Result<Vec<usize>, Error> {
        let file = source.file().to_owned();
        if source.is_headerless() {
            let (found, features) = (source.names().len(), self.features.len());
            let trained = features + self.ignored.len() + 1;
            return match self.features.iter().find(|feature| position(&feature.name).is_none()) {
                Some(feature) => Err(Error::NoHeader { file, column: feature.name.clone() }),
                None => self.positions(found).ok_or(Error::HeaderlessWidth { file, found, trained }),
            };
        }
        let by_name: Result<Vec<_>, _> =
            self.features.iter().map(|feature| source.column(&feature.name)).collect();
        if !source.is_tensors() {
            return Ok(by_name?);
        }
        // A tensor's names are only positions, so one column too many may have shifted all the others.
        let last = source.names().iter().rposition(|name| name != "y").unwrap_or(0);
        let columns = by_name.or_else(|error| self.positions(last + 1).ok_or(error))?;
        match &source.names()[last] {
            column if self.has_column(column) => Ok(columns),
            column => Err(Error::ExtraColumnInTensor { file, column: column.clone() }),
        }
    }

    /// Where the features lie among `width` nameless columns: all those of training, or all but the target, or
    /// only the features.
    fn positions(&self, width: usize) -> Option<Vec<usize>> {
        let trained: Vec<usize> =
            self.features.iter().map(|feature| position(&feature.name)).collect::<Option<_>>()?;
        let (others, target) = (trained.len() + self.ignored.len(), position(&self.target));
        let columns: Vec<usize> = match target {
            Some(_) if width == others + 1 => trained,
            _ if width == others => trained
                .into_iter()
                .map(|at| at - usize::from(target.is_some_and(|target| target < at)))
                .collect(),
            _ if width == trained.len() => (0..width).collect(),
            _ => return None,
        };
        columns.iter().all(|&column| column < width).then_some(columns)
    }

    /// Whether the training table had such a column.
    fn has_column(&self, name: &str) -> bool {
        let features = self.features.iter().map(|feature| &feature.name);
        features.chain(&self.ignored).chain([&self.target]).any(|known| known == name)
    }
}

/// The position that a name such as `x3` stands for.
fn position(name: &str) -> Option<usize> {
    name.strip_prefix('x')?.parse().ok()
}
