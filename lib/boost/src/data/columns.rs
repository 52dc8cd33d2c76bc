//! What the user says of a training table's columns, and the schema that follows from it.

use std::collections::HashSet;

use muster_formats::table::{DateOrder, DecimalMark, Heading, Options, Source};

use super::{Feature, Form, Schema};
use crate::Error;

/// What the user says of a training table's columns.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// The column to forecast, by name or else by position; by default a tensor file's `y`.
    pub target: Option<String>,
    /// Columns not to learn from.
    pub ignore: Vec<String>,
    /// Columns to read as words, whatever they look like.
    pub categorical: Vec<String>,
    /// Columns to read as numbers, whose words count as missing.
    pub numeric: Vec<String>,
    /// The decimal mark.
    pub decimal: Option<DecimalMark>,
    /// The order of day and month.
    pub date_order: Option<DateOrder>,
    /// Whether delimited text has a header.
    pub heading: Option<Heading>,
    /// Columns that training needs for another purpose than to split on.
    pub sides: Vec<Side>,
}

/// A column of weights, times, groups, or numbers that a loss names. It is read after the target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    /// Its name.
    pub name: String,
    /// How to read it.
    pub role: Role,
}

/// What a [`Side`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Sample weights, which are no feature.
    Weight,
    /// Numbers or dates, which order the rows.
    Time,
    /// Any numbers.
    Number,
    /// The names of groups.
    Group,
}

impl Columns {
    /// How to open a training table, or with its `schema` a later one.
    pub(super) fn options<'a>(&'a self, schema: Option<&'a Schema>) -> Options<'a> {
        let (expected_column, heading) = (self.target.as_deref(), Heading::Likely);
        let usual = schema.map_or(Options { expected_column, heading, ..Options::default() }, |schema| {
            schema.options(None)
        });
        let Self { decimal, date_order, .. } = *self;
        Options { decimal, date_order, heading: self.heading.unwrap_or(usual.heading), ..usual }
    }

    /// The schema of `source` as far as its header tells: only the features named as such have categories.
    pub(super) fn resolve(&self, source: &Source) -> Result<Schema, Error> {
        let (names, target) = (source.names(), self.target_in(source)?);
        let find = |names: &[String]| {
            names.iter().map(|name| source.column(name)).collect::<Result<HashSet<_>, _>>()
        };
        let weights =
            self.sides.iter().filter(|side| side.role == Role::Weight).map(|side| side.name.clone());
        let mut ignored = find(&self.ignore)?;
        // The target may be its own weight.
        ignored.extend(find(&Vec::from_iter(weights))?.into_iter().filter(|&column| column != target));
        let (categorical, numeric) = (find(&self.categorical)?, find(&self.numeric)?);
        if ignored.contains(&target) || categorical.contains(&target) {
            return Err(Error::TargetAsFeature(names[target].clone()));
        }
        if let Some(&column) = categorical.intersection(&numeric).min() {
            return Err(Error::NumericAndCategorical(names[column].clone()));
        }
        let mut schema = Schema {
            target: names[target].clone(),
            is_headerless: source.is_headerless(),
            ..Schema::default()
        };
        // A column without a name is the row number that pandas and R write.
        for (column, name) in
            names.iter().enumerate().filter(|&(column, name)| column != target && !name.is_empty())
        {
            if ignored.contains(&column) {
                schema.ignored.push(name.clone());
            } else {
                schema.features.push(Feature {
                    name: name.clone(),
                    categories: categorical.contains(&column).then(Vec::new),
                    form: if numeric.contains(&column) { Form::Lenient } else { Form::Number },
                });
            }
        }
        if schema.features.is_empty() {
            return Err(Error::NoFeatures { file: source.file().to_owned() });
        }
        Ok(schema)
    }

    fn target_in(&self, source: &Source) -> Result<usize, Error> {
        let names = source.names();
        match &self.target {
            Some(target) => {
                Ok(source.column(target).or_else(|error| source.position(target).ok_or(error))?)
            }
            None if names.is_empty() || source.is_tensors() && names.iter().any(|name| name == "y") => {
                Ok(source.column("y")?)
            }
            None => Err(Error::NoTarget { file: source.file().to_owned(), advice: source.advice("") }),
        }
    }
}
