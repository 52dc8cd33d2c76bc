//! What the user says of a training table's columns, and the schema that follows from it.

use std::collections::HashSet;

use muster_table::{DateOrder, DecimalMark, Heading, Options, Source};

use super::remarks::Standing;
use super::{Feature, Form, Schema};
use crate::Error;

/// What the user says of a training table's columns.
///
/// An item of `ignore`, `categorical` or `numeric` is a column's name, or else several between commas.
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
        Options {
            decimal,
            date_order,
            heading: self.heading.unwrap_or(usual.heading),
            allows_labels: true,
            ..usual
        }
    }

    /// The schema of `source` as far as its header tells, where only the features named as such have categories.
    /// With it comes each feature's standing.
    pub(super) fn resolve(&self, source: &Source) -> Result<(Schema, Vec<Standing>), Error> {
        let (names, target) = (source.names(), self.target_in(source)?);
        let most_commas = names.iter().map(|name| name.matches(',').count()).max().unwrap_or(0);
        let find = |names: &[String]| {
            let names = names.iter().flat_map(|list| names_in(list, source, most_commas));
            names.map(|name| source.column(&name)).collect::<Result<HashSet<_>, _>>()
        };
        let (mut ignored, mut sides) = (find(&self.ignore)?, HashSet::new());
        for Side { name, role } in &self.sides {
            match source.column(name)? {
                // The target may be its own weight.
                column if *role == Role::Weight && column != target => ignored.insert(column),
                column => sides.insert(column),
            };
        }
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
        let mut standings = Vec::new();
        // A column without a name is the row number that pandas and R write.
        for (column, name) in
            names.iter().enumerate().filter(|&(column, name)| column != target && !name.is_empty())
        {
            if ignored.contains(&column) {
                schema.ignored.push(name.clone());
            } else {
                let is_named = [&categorical, &numeric, &sides].iter().any(|named| named.contains(&column));
                standings.push(Standing { declared: source.declared(column), is_named });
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
        Ok((schema, standings))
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

/// The names in a list. Commas divide it, except within a name of `source`, which may also be quoted as in CSV.
fn names_in(list: &str, source: &Source, most_commas: usize) -> Vec<String> {
    let (mut pieces, mut names) = (&Vec::from_iter(list.split(','))[..], Vec::new());
    while let [first, ..] = pieces {
        let joined = |count: usize| {
            let name = pieces[..count].join(",");
            let unquoted = name.trim().strip_prefix('"').and_then(|name| name.strip_suffix('"'));
            let unquoted = unquoted.map(|name| name.replace("\"\"", "\""));
            Some(([name].into_iter().chain(unquoted).find(|name| source.has_column(name))?, count))
        };
        let longest = (1..=pieces.len().min(most_commas + 1)).rev().find_map(joined);
        let (name, count) = longest.unwrap_or_else(|| ((*first).to_owned(), 1));
        names.push(name);
        pieces = &pieces[count..];
    }
    names
}
