//! Loads each rank's share of a table, and makes the ranks agree on what its columns are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use muster_collective::Collective;
use muster_formats::shards::Shards;
use muster_formats::spelling;
use muster_formats::table::{
    self, Census, DecimalMark, Kind, Options, Problem, Request, Share, Source, Table,
};

use super::{Dataset, Feature, Schema};
use crate::Error;

/// What the user says of a training table's columns.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// The column to forecast; by default a tensor file's `y`.
    pub target: Option<String>,
    /// Columns not to learn from.
    pub ignore: Vec<String>,
    /// Columns to read as words, whatever they look like.
    pub categorical: Vec<String>,
    /// The decimal mark.
    pub decimal: Option<DecimalMark>,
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

impl Role {
    fn kind(self) -> Kind {
        if self == Self::Group { Kind::Word } else { Kind::Finite }
    }
}

impl Dataset {
    /// This rank's training rows, and the schema that all ranks' rows give together.
    pub fn for_training(
        path: &Path,
        columns: &Columns,
        max_bin: usize,
        collective: &dyn Collective,
    ) -> Result<(Schema, Self), Error> {
        let options = Options { expected_column: columns.target.as_deref(), decimal: columns.decimal };
        let input = Input::open(path, &options, collective)?;
        let own = input.is_in_use().then(|| columns.resolve(&input.source)).transpose()?;
        let schemas = collective.gather(own.clone());
        let mut schema = schemas.into_iter().flatten().next().ok_or_else(|| input.no_rows(columns))?;
        let mut requests = input.requests(&schema, &columns.sides)?;
        if let Some(own) = own.filter(|own| own.features.len() > schema.features.len()) {
            let found: HashSet<usize> = requests.iter().map(|request| request.column).collect();
            let is_extra =
                |name: &String| input.source.column(name).is_ok_and(|column| !found.contains(&column));
            let column =
                own.features.into_iter().map(|feature| feature.name).find(is_extra).unwrap_or_default();
            return Err(Error::ExtraColumnInShard { file: input.source.file().to_owned(), column });
        }
        let table = read_with_agreed_kinds(&input.share(collective)?, &mut requests, collective)
            .map_err(|error| schema.with_cure(error))?;
        for (index, (feature, request)) in schema.features.iter_mut().zip(&requests).enumerate() {
            // One bin is for missing cells.
            feature.categories = (request.kind == Kind::Word)
                .then(|| most_frequent(table.words(index), max_bin - 1, collective));
        }
        let dataset = Self::checked(table, &schema, path, collective)?;
        Ok((schema, dataset))
    }

    /// This rank's rows of another table with the same columns.
    pub fn for_validation(
        path: &Path,
        schema: &Schema,
        decimal: Option<DecimalMark>,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        Self::with_schema(path, schema, &Columns { decimal, ..Columns::default() }, collective)
    }

    /// The same, with the sides of `columns`.
    pub fn with_schema(
        path: &Path,
        schema: &Schema,
        columns: &Columns,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let input = Input::open(path, &schema.options(columns.decimal), collective)?;
        let requests = input.requests(schema, &columns.sides)?;
        Self::checked(input.share(collective)?.read(&requests)?, schema, path, collective)
    }

    fn checked(
        table: Table,
        schema: &Schema,
        path: &Path,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let file = path.display().to_string();
        if table.rows() > u32::MAX as usize {
            return Err(Error::TooManyRows { file, rows: table.rows() });
        }
        let dataset = Self::labelled(table, schema);
        if !collective.any(dataset.rows() > 0) {
            return Err(Error::NoRows { file, target: schema.target.clone() });
        }
        Ok(dataset)
    }
}

/// The file that this rank reads: its own shard, or the one that all ranks divide.
struct Input<'a> {
    path: &'a Path,
    source: Source,
}

impl<'a> Input<'a> {
    fn open(path: &'a Path, options: &Options, collective: &dyn Collective) -> Result<Self, Error> {
        let Some(shards) = Shards::of(path) else {
            return Ok(Self { path, source: Source::open(path, options)? });
        };
        let ranks = collective.size();
        if let Some(last) = shards.left_over(ranks) {
            return Err(Error::ShardLeftOver { file: shards.path(last).display().to_string(), last, ranks });
        }
        Ok(Self { path, source: Source::open(&shards.path(collective.rank()), options)? })
    }

    fn is_shard(&self) -> bool {
        Shards::of(self.path).is_some()
    }

    /// An empty shard needs no header.
    fn is_in_use(&self) -> bool {
        !(self.is_shard() && self.source.names().is_empty())
    }

    fn no_rows(&self, columns: &Columns) -> Error {
        let target = columns.target.clone().unwrap_or_else(|| "y".to_owned());
        Error::NoRows { file: self.path.display().to_string(), target }
    }

    fn requests(&self, schema: &Schema, sides: &[Side]) -> Result<Vec<Request>, Error> {
        if self.is_in_use() {
            let mut requests = schema.labelled_requests(&self.source)?;
            for side in sides {
                requests.push(Request { column: self.source.column(&side.name)?, kind: side.role.kind() });
            }
            return Ok(requests);
        }
        let kind = |feature: &Feature| if feature.categories.is_some() { Kind::Word } else { Kind::Number };
        let kinds = schema
            .features
            .iter()
            .map(kind)
            .chain([Kind::Finite])
            .chain(sides.iter().map(|side| side.role.kind()));
        Ok(kinds.map(|kind| Request { column: 0, kind }).collect())
    }

    fn share(self, collective: &dyn Collective) -> Result<Share, table::Error> {
        let (rank, size) = if self.is_shard() { (0, 1) } else { (collective.rank(), collective.size()) };
        self.source.share(rank, size, |crossing| collective.gather(crossing))
    }
}

impl Columns {
    /// The schema of `source` as far as its header tells: only the features named as such have categories.
    fn resolve(&self, source: &Source) -> Result<Schema, Error> {
        let (file, names) = (source.file().to_owned(), source.names());
        let target = match &self.target {
            Some(target) => source.column(target)?,
            None if names.is_empty() || source.is_tensors() && names.iter().any(|name| name == "y") => {
                source.column("y")?
            }
            None => {
                return Err(Error::NoTarget {
                    file,
                    advice: spelling::advice(
                        "",
                        names.iter().map(String::as_str).filter(|name| !name.is_empty()),
                    ),
                });
            }
        };
        let find = |names: &[String]| {
            names.iter().map(|name| source.column(name)).collect::<Result<HashSet<_>, _>>()
        };
        let weights =
            self.sides.iter().filter(|side| side.role == Role::Weight).map(|side| side.name.clone());
        let ignored = find(&Vec::from_iter(weights.chain(self.ignore.clone())))?;
        let categorical = find(&self.categorical)?;
        if ignored.contains(&target) || categorical.contains(&target) {
            return Err(Error::TargetAsFeature(names[target].clone()));
        }
        let mut schema = Schema { target: names[target].clone(), features: Vec::new(), ignored: Vec::new() };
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
                });
            }
        }
        if schema.features.is_empty() {
            return Err(Error::NoFeatures { file });
        }
        Ok(schema)
    }
}

impl Schema {
    /// While training, a word among a feature's numbers has cures that it has nowhere else.
    fn with_cure(&self, error: table::Error) -> Error {
        match &error.problem {
            Problem::NotANumber { column, .. } if column.to_lowercase() != self.target.to_lowercase() => {
                Error::WordAmongNumbers(error)
            }
            _ => error.into(),
        }
    }
}

/// Reads a share whose requests for numbers are only guesses, and corrects them from all ranks' cells.
fn read_with_agreed_kinds(
    share: &Share,
    requests: &mut [Request],
    collective: &dyn Collective,
) -> Result<Table, table::Error> {
    let guessed: Vec<usize> =
        (0..requests.len()).filter(|&index| requests[index].kind == Kind::Number).collect();
    guessed.iter().for_each(|&index| requests[index].kind = Kind::Unknown);
    let table = share.read(requests)?;
    let own: Vec<Census> = guessed.iter().map(|&index| table.census(index)).collect();
    let all = collective.gather(own.clone());
    let mut is_misread = false;
    for (position, &index) in guessed.iter().enumerate() {
        let mut census = Census::default();
        all.iter().for_each(|rank| census.merge(&rank[position]));
        requests[index].kind = census.kind();
        is_misread |= own[position].contradicts(census.kind());
    }
    if !is_misread {
        return Ok(table);
    }
    drop(table);
    share.read(requests)
}

/// The `most` most frequent words on all ranks, with ties in alphabetical order.
fn most_frequent(words: &[(String, u64)], most: usize, collective: &dyn Collective) -> Vec<String> {
    let mut counts = BTreeMap::<String, u64>::new();
    for (word, count) in collective.gather(words.to_vec()).into_iter().flatten() {
        *counts.entry(word).or_default() += count;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter().take(most).map(|(word, _)| word).collect()
}
