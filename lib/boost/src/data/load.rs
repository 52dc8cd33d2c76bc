//! Loads each rank's share of a table, under a schema that all ranks have agreed on.

use std::collections::HashSet;
use std::path::Path;

use muster_collective::Collective;
use muster_formats::shards::Shards;
use muster_table::{
    self as table, DecimalMark, Declared, Kind, Options, Problem, Request, Share, Source, Table,
};

use super::categories::Vocabulary;
use super::inference::{Guess, Plan};
use super::{
    Columns, Dataset, Feature, Form, Oddity, Remark, Role, Schema, Side, copies, gaps, remarks, totals,
};
use crate::Error;

impl Dataset {
    /// This rank's training rows, and the schema that all ranks' rows give together.
    pub fn for_training(
        path: &Path,
        columns: &Columns,
        max_bin: usize,
        collective: &dyn Collective,
    ) -> Result<(Schema, Self), Error> {
        let input = Input::open(path, &columns.options(None), collective)?;
        let own = input.is_in_use().then(|| columns.resolve(&input.source)).transpose()?;
        let first = collective.gather(own.clone()).into_iter().flatten().next();
        let (mut schema, standings) = first.ok_or_else(|| input.no_rows(columns))?;
        let mut plan = input.plan(&schema, &columns.sides)?;
        if let Some((own, _)) = own.filter(|(own, _)| own.features.len() > schema.features.len()) {
            return Err(input.extra_column(own, &plan.requests));
        }
        let (features, order) = (schema.features.len(), columns.date_order);
        for (index, standing) in standings.iter().enumerate() {
            match standing.declared {
                _ if plan.requests[index].kind != Kind::Number => {}
                Some(Declared::Text) => plan.guess(index, Guess::Text { is_categorical: false, order }),
                Some(Declared::Categories) => plan.guess(index, Guess::Text { is_categorical: true, order }),
                Some(Declared::Index) | None => plan.guess(index, Guess::Feature(order)),
            }
        }
        plan.guess(features, Guess::Amount);
        let mut table = plan
            .read(&input.share(collective)?, collective)
            .map_err(|error| with_cure(error, &schema, &columns.sides))?;
        let totals = totals_in(&mut table, &plan, &schema, path, collective)?;
        // One bin is for missing cells.
        let vocabulary = |index: usize| Vocabulary::agree(table.words(index), max_bin - 1, collective);
        let vocabularies: Vec<_> = (0..features)
            .map(|index| (plan.requests[index].kind == Kind::Word).then(|| vocabulary(index)))
            .collect();
        schema.learn(&plan.requests, &vocabularies, &columns.sides);
        let mut dataset = Self::without_totals(table, &schema, &totals).checked(&schema, path, collective)?;

        let oddities = remarks::agree(&dataset, &schema, &standings, &vocabularies, collective);
        let remark = |(feature, oddity): (&Feature, &Option<Oddity>)| {
            Some(Remark { column: feature.name.clone(), oddity: (*oddity)? })
        };
        dataset.remarks = Some(schema.features.iter().zip(&oddities).filter_map(remark).collect());
        let is_identifier =
            |column: usize| oddities.get(column).copied().flatten().is_some_and(Oddity::is_identifier);
        dataset.retain_columns(|column| !is_identifier(column) && column <= features + columns.sides.len());
        schema.leave_out(is_identifier);
        schema.stand_ins = gaps::stand_ins(&dataset, collective);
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

    /// The same, with the sides of `columns`. If the table has no weights, each row's is 1.
    pub fn with_schema(
        path: &Path,
        schema: &Schema,
        columns: &Columns,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let input = Input::open(path, &columns.options(Some(schema)), collective)?;
        let (mut sides, mut absent_sides) = (columns.sides.clone(), Vec::new());
        for (index, side) in sides.iter_mut().enumerate().filter(|(_, side)| side.role == Role::Weight) {
            let found = input.source.column(&side.name);
            if found.is_err_and(|error| matches!(error.problem, Problem::UnknownColumn { .. })) {
                // The target stands in, so that the other sides keep their places on every rank.
                side.name.clone_from(&schema.target);
                absent_sides.push(index);
            }
        }
        let mut plan = input.plan(schema, &sides)?;
        let mut table = plan.read(&input.share(collective)?, collective)?;
        let totals = totals_in(&mut table, &plan, schema, path, collective)?;
        let mut dataset = Self::without_totals(table, schema, &totals).checked(schema, path, collective)?;
        dataset.absent_sides = absent_sides;
        Ok(dataset)
    }

    fn checked(self, schema: &Schema, path: &Path, collective: &dyn Collective) -> Result<Self, Error> {
        if !collective.any(self.rows() > 0) {
            return Err(Error::NoRows { file: path.display().to_string(), target: schema.target.clone() });
        }
        Ok(self)
    }
}

/// The rows that sum up others, once it is known that rows can be numbered in 32 bits.
fn totals_in(
    table: &mut Table,
    plan: &Plan,
    schema: &Schema,
    path: &Path,
    collective: &dyn Collective,
) -> Result<Vec<u32>, Error> {
    let file = path.display().to_string();
    if table.rows() > u32::MAX as usize {
        return Err(Error::TooManyRows { file, rows: table.rows() });
    }
    totals::find(table, &plan.requests, schema.features.len(), &file, collective)
}

impl Schema {
    /// Records what the training table's columns turned out to hold.
    fn learn(&mut self, requests: &[Request], vocabularies: &[Option<Vocabulary>], sides: &[Side]) {
        for ((feature, request), vocabulary) in self.features.iter_mut().zip(requests).zip(vocabularies) {
            feature.categories = vocabulary.as_ref().map(|vocabulary| vocabulary.most_frequent.clone());
            feature.form = match request.kind {
                Kind::Boolean => Form::Boolean,
                Kind::Date(_) => Form::Date,
                Kind::Time => Form::Time,
                Kind::Measured(unit) => Form::Measured(unit),
                _ => feature.form,
            };
        }
        match requests[self.features.len()].kind {
            Kind::Boolean => self.has_boolean_target = true,
            Kind::Measured(unit) => self.target_unit = Some(unit),
            _ => {}
        }
        let features = self.features.iter().map(|feature| &feature.name);
        let names = features.chain([&self.target]).chain(sides.iter().map(|side| &side.name));
        let mut columns = HashSet::new();
        for (name, request) in names.zip(requests) {
            if let Kind::Date(Some(order)) = request.kind
                && columns.insert(name)
            {
                self.date_orders.push((name.clone(), order));
            }
        }
    }

    /// Turns the features at some positions into ignored columns.
    fn leave_out(&mut self, is_left_out: impl Fn(usize) -> bool) {
        let mut positions = 0..;
        let left_out = self.features.extract_if(.., |_| positions.next().is_some_and(&is_left_out));
        self.ignored.extend(left_out.map(|feature| feature.name));
    }
}

/// While training, a cell that does not fit its feature has cures that it has nowhere else.
fn with_cure(error: table::Error, schema: &Schema, sides: &[Side]) -> Error {
    let is_only_feature = |column: &str| {
        let mut others = sides.iter().map(|side| &side.name).chain([&schema.target]);
        others.all(|other| other.to_lowercase() != column.to_lowercase())
    };
    match error.problem.cause() {
        Problem::NotANumber { column, .. } | Problem::OtherUnit { column, .. } if is_only_feature(column) => {
            Error::WordAmongNumbers(error)
        }
        Problem::NotADate { column, .. }
        | Problem::NotATime { column, .. }
        | Problem::NotABoolean { column, .. }
        | Problem::NotCells { column, .. }
            if is_only_feature(column) =>
        {
            let is_readable = !matches!(error.problem, Problem::NotCells { .. });
            Error::UnfitFeature {
                error: error.into(),
                flags: if is_readable { "--categorical or --ignore" } else { "--ignore" },
            }
        }
        _ => error.into(),
    }
}

/// The file that this rank reads: its own shard, or the one that all ranks divide.
struct Input<'a> {
    path: &'a Path,
    source: Source,
    /// Which part of the file is this rank's, and of how many.
    part: (usize, usize),
}

impl<'a> Input<'a> {
    fn open(path: &'a Path, options: &Options, collective: &dyn Collective) -> Result<Self, Error> {
        let (rank, ranks) = (collective.rank(), collective.size());
        let (own, part) = match Shards::of(path) {
            None => (path.to_owned(), (rank, ranks)),
            Some(shards) => match shards.left_over(ranks) {
                None => (shards.path(rank), (0, 1)),
                Some(last) => {
                    return Err(Error::ShardLeftOver {
                        file: shards.path(last).display().to_string(),
                        last,
                        ranks,
                    });
                }
            },
        };
        let mut source = Source::open(&own, options)?;
        if Shards::of(path).is_none() {
            copies::compare(path, source.names(), collective)?;
        }
        let fields = collective.gather(source.fields_in_share(part.0, part.1)?);
        source.set_fields(fields);
        Ok(Self { path, source, part })
    }

    /// An empty shard needs no header.
    fn is_in_use(&self) -> bool {
        !(Shards::of(self.path).is_some() && self.source.names().is_empty())
    }

    fn no_rows(&self, columns: &Columns) -> Error {
        let target = columns.target.clone().unwrap_or_else(|| "y".to_owned());
        Error::NoRows { file: self.path.display().to_string(), target }
    }

    /// The error of a shard whose `own` schema has more than was requested.
    fn extra_column(&self, own: Schema, requests: &[Request]) -> Error {
        let read = requests.iter().filter(|request| request.kind != Kind::Label);
        let found: HashSet<usize> = read.map(|request| request.column).collect();
        let is_extra = |name: &String| self.source.column(name).is_ok_and(|column| !found.contains(&column));
        let column = own.features.into_iter().map(|feature| feature.name).find(is_extra).unwrap_or_default();
        Error::ExtraColumnInShard { file: self.source.file().to_owned(), column }
    }

    /// The features and the target as `schema` has them, the sides, and then columns that may label a total.
    fn plan(&self, schema: &Schema, sides: &[Side]) -> Result<Plan, Error> {
        let mut plan = Plan::new(if self.is_in_use() {
            schema.labelled_requests(&self.source)?
        } else {
            schema
                .kinds(&self.source)
                .chain([schema.target_kind()])
                .map(|kind| Request { column: 0, kind })
                .collect()
        });
        for side in sides {
            let column = if self.is_in_use() { self.source.column(&side.name)? } else { 0 };
            let index = plan.requests.len();
            plan.requests.push(Request { column, kind: Kind::Word });
            match side.role {
                Role::Group => {}
                Role::Weight | Role::Number => plan.guess(index, Guess::Amount),
                Role::Time => {
                    plan.guess(index, Guess::Time(self.source.date_order().or(schema.date_order(&side.name))))
                }
            }
        }
        plan.requests.extend(totals::label_requests(&self.source, &plan.requests));
        Ok(plan)
    }

    fn share(self, collective: &dyn Collective) -> Result<Share, table::Error> {
        self.source.share(self.part.0, self.part.1, |crossing| collective.gather(crossing))
    }
}
