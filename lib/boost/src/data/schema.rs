//! The columns that a model was trained on, and how to find them in another table.

use std::collections::HashMap;

use muster_formats::spelling::folded_name;
use muster_table::{DateOrder, Heading, Kind, Options, Request, Source, Unit, is_missing};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::derived::Derived;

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
    /// The columns whose dates could be read in several orders, and which they had.
    #[serde(default)]
    pub date_orders: Vec<(String, DateOrder)>,
    /// What the target was written with, such as `$`.
    #[serde(default)]
    pub target_unit: Option<Unit>,
    /// For each feature that had a value in every training row, some quantiles to stand in for a missing one.
    /// The other features have none, and nor has any in a file before version 3.
    #[serde(default)]
    pub stand_ins: Vec<Vec<f64>>,
    /// The words of a target of classes, of which there are then two or more. Empty for one of amounts.
    #[serde(default)]
    pub classes: Vec<String>,
    /// The inputs of the trees after the features.
    #[serde(default)]
    pub(crate) derived: Vec<Derived>,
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
    /// The next most frequent words, which the trees know only by their mean targets.
    #[serde(default)]
    pub rare_categories: Vec<String>,
    /// For a text, the words and the pairs of words that are known.
    #[serde(default)]
    pub terms: Vec<String>,
}

impl Feature {
    /// Its categories, and then the rare ones.
    pub fn all_categories(&self) -> impl Iterator<Item = &String> + Clone {
        self.categories.iter().flatten().chain(&self.rare_categories)
    }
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
    /// They are the seconds of a time of day, of a duration, or of a day without a year.
    Time,
    /// They are numbers that were written with this unit.
    Measured(Unit),
    /// They are sentences, and count their words.
    Text,
}

impl Schema {
    /// How to open a table that should have these columns.
    pub(crate) fn options(&self) -> Options<'_> {
        let expected_column = self.names().next();
        let heading = match expected_column {
            _ if self.is_headerless => Heading::Unlikely,
            // Such a name is no position here, and its header will look like values.
            Some(name) if name.parse::<i64>().is_ok() => Heading::Present,
            _ => Heading::Likely,
        };
        let unused_fields = self.ignored.iter().chain([&self.target]).map(String::as_str).collect();
        Options {
            expected_column,
            heading,
            features: self.names().collect(),
            unused_fields,
            ..Options::default()
        }
    }

    /// A request for each feature, found by name, or by position where there are no names.
    pub(crate) fn feature_requests(&self, source: &Source) -> Result<Vec<Request>, Error> {
        let columns = self.feature_columns(source)?;
        let mut readers = HashMap::new();
        for (&column, feature) in columns.iter().zip(&self.features) {
            if let Some(one) = readers.insert(column, &feature.name) {
                return Err(Error::OneColumnForTwo {
                    file: source.file().to_owned(),
                    column: source.names()[column].clone(),
                    one: one.clone(),
                    other: feature.name.clone(),
                });
            }
        }
        Ok(columns
            .into_iter()
            .zip(self.kinds(source))
            .map(|(column, kind)| Request { column, kind })
            .collect())
    }

    /// A request for each feature, and then one for the target.
    pub(crate) fn labelled_requests(&self, source: &Source) -> Result<Vec<Request>, Error> {
        let mut requests = self.feature_requests(source)?;
        let column = source.column(&self.target)?;
        if requests.iter().any(|request| request.column == column) {
            return Err(Error::TargetLeftOut { file: source.file().to_owned(), target: self.target.clone() });
        }
        requests.push(Request { column, kind: self.target_kind() });
        Ok(requests)
    }

    pub(super) fn target_kind(&self) -> Kind {
        if self.has_boolean_target {
            Kind::Boolean
        } else if self.has_word_target() {
            if self.classes.iter().any(is_na) { Kind::WordOrNa } else { Kind::Word }
        } else {
            self.target_unit.map_or(Kind::Finite, Kind::Measured)
        }
    }

    /// How to read each feature.
    pub(super) fn kinds(&self, source: &Source) -> impl Iterator<Item = Kind> {
        let kind = move |(feature, order): (&Feature, _)| match (&feature.categories, feature.form) {
            (Some(_), _) if feature.all_categories().any(is_na) => Kind::WordOrNa,
            (Some(_), _) | (None, Form::Text) => Kind::Word,
            (None, Form::Number) => Kind::Number,
            (None, Form::Measured(unit)) => Kind::Measured(unit),
            (None, Form::Lenient) => Kind::Lenient,
            (None, Form::Boolean) => Kind::Boolean,
            (None, Form::Date) => Kind::Date(source.date_order().or(order)),
            (None, Form::Time) => Kind::Time,
        };
        self.features.iter().zip(self.feature_date_orders()).map(kind)
    }

    /// The order that a column's dates had in the training table, unless they needed none.
    pub(super) fn date_order(&self, column: &str) -> Option<DateOrder> {
        let column = folded_name(column);
        self.date_orders.iter().find(|(name, _)| folded_name(name) == column).map(|&(_, order)| order)
    }

    /// The same for each feature.
    pub fn feature_date_orders(&self) -> impl Iterator<Item = Option<DateOrder>> {
        let orders: HashMap<&String, DateOrder> =
            self.date_orders.iter().map(|(name, order)| (name, *order)).collect();
        self.features.iter().map(move |feature| orders.get(&feature.name).copied())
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
        let by_name: Result<Vec<_>, _> = self.names().map(|name| source.column(name)).collect();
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
        let trained: Vec<usize> = self.names().map(position).collect::<Option<_>>()?;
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

    /// The features' names.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator + Clone {
        self.features.iter().map(|feature| &*feature.name)
    }

    /// The names of the numbers that it derives from its features, such as `day.weekday`.
    pub fn derived_names(&self) -> Vec<String> {
        self.derived.iter().map(|derived| derived.name(self)).collect()
    }

    /// How many numbers the trees may split on: the features, and then what is derived.
    pub(crate) fn inputs(&self) -> usize {
        self.features.len() + self.derived.len()
    }

    /// The feature that an input is, or is derived from.
    pub(crate) fn feature_behind(&self, input: usize) -> usize {
        input.checked_sub(self.features.len()).map_or(input, |derived| self.derived[derived].feature)
    }

    pub(crate) fn derives_from_targets(&self) -> bool {
        self.derived.iter().any(Derived::is_learnt)
    }

    /// Whether the training table had such a column.
    pub(crate) fn has_column(&self, name: &str) -> bool {
        name == self.target
            || self.names().any(|known| known == name)
            || self.ignored.iter().any(|known| known == name)
    }
}

fn is_na(word: &String) -> bool {
    !word.is_empty() && is_missing(word.as_bytes())
}

/// The position that a name such as `x3` stands for.
fn position(name: &str) -> Option<usize> {
    name.strip_prefix('x')?.parse().ok()
}
