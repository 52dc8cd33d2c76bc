//! What the user says of a training table's columns, and the schema that follows from it.

use std::collections::HashSet;

use muster_table::{Heading, Options, Source};

use super::remarks::Hints;
use super::{Feature, Form, Reading, Schema};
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
    /// A column of sample weights, of which only the ratios matter. It is no feature.
    pub weight: Option<String>,
    /// A column of dates or numbers. Validation and calibration then use only rows later than the trees saw.
    pub time: Option<String>,
    /// A column of groups, such as customers, of which new rows will belong to others. It is no feature.
    pub related: Option<String>,
    /// Columns of numbers for the loss. [`Plan::load`](crate::Plan::load) fills in these and the next.
    pub loss_numbers: Vec<String>,
    /// Columns of groups for the loss.
    pub loss_groups: Vec<String>,
    /// How the table's text is written.
    pub reading: Reading,
}

/// A column that training needs for another purpose than to split on. It is read after the target.
pub struct Extra {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Weight,
    /// Weights that a later table lacks, which are 1 in every row.
    AbsentWeight,
    Time,
    Number,
    Group,
}

impl Columns {
    /// In the order in which a checkpoint's key hashes them.
    pub(super) fn extras(&self) -> Vec<Extra> {
        let with_role = |names: &[String], role| {
            Vec::from_iter(names.iter().map(|name| Extra { name: name.clone(), role }))
        };
        let extras = [
            with_role(self.weight.as_slice(), Role::Weight),
            with_role(self.time.as_slice(), Role::Time),
            with_role(&self.loss_numbers, Role::Number),
            with_role(&self.loss_groups, Role::Group),
            with_role(self.related.as_slice(), Role::Group),
        ];
        extras.into_iter().flatten().collect()
    }

    /// How to open a training table, or with its `schema` a later one.
    pub(crate) fn options<'a>(&'a self, schema: Option<&'a Schema>) -> Options<'a> {
        let first = Options {
            expected_column: self.target.as_deref(),
            heading: Heading::Likely,
            ..Options::default()
        };
        Options { allows_labels: true, ..self.reading.over(schema.map_or(first, Schema::options)) }
    }

    /// The schema of `source` as far as its header tells, where only the features named as such have categories.
    /// With it comes what else is known of each feature.
    pub(super) fn resolve(&self, source: &Source) -> Result<(Schema, Vec<Hints>), Error> {
        let (names, target) = (source.names(), self.target_in(source)?);
        let most_commas = names.iter().map(|name| name.matches(',').count()).max().unwrap_or(0);
        let find = |names: &[String]| {
            let names = names.iter().flat_map(|list| names_in(list, source, most_commas));
            names.map(|name| source.column(&name)).collect::<Result<HashSet<_>, _>>()
        };
        let mut ignored = find(&[&self.ignore, self.related.as_slice()].concat())?;
        let mut extras = HashSet::new();
        for Extra { name, role } in self.extras() {
            match source.column(&name)? {
                // The target may be its own weight.
                column if role == Role::Weight && column != target => ignored.insert(column),
                column => extras.insert(column),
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
        let mut hints = Vec::new();
        // A column without a name is the row number that pandas and R write.
        for (column, name) in
            names.iter().enumerate().filter(|&(column, name)| column != target && !name.is_empty())
        {
            if ignored.contains(&column) {
                schema.ignored.push(name.clone());
            } else {
                let is_named = [&categorical, &numeric, &extras].iter().any(|named| named.contains(&column));
                hints.push(Hints { declared: source.declared(column), is_named });
                schema.features.push(Feature {
                    name: name.clone(),
                    categories: categorical.contains(&column).then(Vec::new),
                    form: if numeric.contains(&column) { Form::Lenient } else { Form::Number },
                    ..Feature::default()
                });
            }
        }
        if schema.features.is_empty() {
            return Err(Error::NoFeatures { file: source.file().to_owned() });
        }
        Ok((schema, hints))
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
