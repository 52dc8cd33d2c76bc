//! Loads each rank's share of a table, under a schema that all ranks have agreed on.

use std::collections::HashSet;

use muster_collective::Collective;
use muster_table::{self as table, Declared, Kind, Problem, Request};

use super::categories::Vocabulary;
use super::columns::{Extra, Role};
use super::inference::{Guess, ReadPlan};
use super::remarks::Hints;
use super::{
    Columns, Form, Input, Omissions, RankShare, Remark, RemarkKind, Rows, Schema, identifiers, stand_ins,
    totals,
};
use crate::Error;

/// A table with targets, loaded to train or validate on. Each rank holds its share of the rows.
#[derive(Clone)]
pub struct Dataset {
    /// What its columns hold.
    pub schema: Schema,
    /// What is odd about its features, if the schema was inferred from this table.
    pub remarks: Option<Vec<Remark>>,
    /// Its name, and what was left out of it on all ranks.
    pub omissions: Omissions,
    /// What it was loaded by.
    pub(crate) columns: Columns,
    pub(crate) rows: Rows,
}

impl Dataset {
    /// Loads another table with the same columns, to validate on. If it has no weights, each row's is 1.
    pub fn load_validation(
        &self,
        input: impl Into<Input>,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let share = RankShare::open(input.into(), &self.columns.options(Some(&self.schema)), collective)?;
        // Validation rows are not divided, and so need no groups.
        Self::with_schema(share, Columns { related: None, ..self.columns.clone() }, &self.schema, collective)
    }

    /// The column that its rows are weighted by.
    pub fn weight_column(&self) -> Option<&str> {
        self.columns.weight.as_deref()
    }

    /// Infers the schema from all ranks' rows. A feature gets fewer than `max_bin` categories.
    pub(crate) fn infer(
        share: RankShare,
        columns: Columns,
        max_bin: usize,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let (mut schema, hints) = share.header(&columns, collective)?;
        let extras = columns.extras();
        let features = schema.features.len();
        let mut plan = share.plan(&schema, &extras)?;
        if share.parts < collective.size() && !share.is_empty_shard {
            share.refuse_extra_column(&columns, features, &plan.requests)?;
        }
        let order = columns.reading.date_order;
        for (index, hints) in hints.iter().enumerate() {
            match hints.declared {
                _ if plan.requests[index].kind != Kind::Number => {}
                Some(Declared::Text) => plan.guess(index, Guess::Text { is_categorical: false, order }),
                Some(Declared::Categories) => plan.guess(index, Guess::Text { is_categorical: true, order }),
                Some(Declared::Index) | None => plan.guess(index, Guess::Feature(order)),
            }
        }
        plan.guess(features, Guess::Amount);
        let file = share.file.clone();
        let mut table =
            share.read(&mut plan, collective).map_err(|error| with_cure(error, &schema, &extras))?;
        let totals = totals::find(&mut table, &plan.requests, features, &file, collective)?;
        // One bin is for missing cells.
        let vocabulary = |index: usize| Vocabulary::agree(table.words(index), max_bin - 1, collective);
        let vocabularies: Vec<_> = (0..features)
            .map(|index| (plan.requests[index].kind == Kind::Word).then(|| vocabulary(index)))
            .collect();
        schema.learn(&plan.requests, &vocabularies, &extras);
        let mut rows = unless_empty(Rows::labelled(table, &schema, &totals), &file, &schema, collective)?;

        let kinds = identifiers::remarks(&rows, &schema, &hints, &vocabularies, collective);
        let remarks = schema
            .names()
            .zip(&kinds)
            .filter_map(|(name, kind)| Some(Remark { column: name.to_owned(), kind: (*kind)? }));
        let remarks = Some(remarks.collect());
        let is_identifier =
            |column: usize| kinds.get(column).copied().flatten().is_some_and(RemarkKind::is_identifier);
        rows.retain_columns(|column| !is_identifier(column) && column <= features + extras.len());
        schema.leave_out(is_identifier);
        schema.stand_ins = stand_ins::agree(&rows, collective);
        let omissions = Omissions::agree(&rows, &file, collective);
        Ok(Self { schema, remarks, omissions, columns, rows: rows.with_extras(&extras, &file, collective)? })
    }

    pub(crate) fn with_schema(
        share: RankShare,
        columns: Columns,
        schema: &Schema,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let mut extras = columns.extras();
        for extra in extras.iter_mut().filter(|extra| extra.role == Role::Weight) {
            let found = share.source.column(&extra.name);
            if found.is_err_and(|error| matches!(error.problem, Problem::UnknownColumn { .. })) {
                // The target is read in its place, so that the other extras keep theirs on every rank.
                *extra = Extra { name: schema.target.clone(), role: Role::AbsentWeight };
            }
        }
        let mut plan = share.plan(schema, &extras)?;
        let file = share.file.clone();
        let mut table = share.read(&mut plan, collective)?;
        let totals = totals::find(&mut table, &plan.requests, schema.features.len(), &file, collective)?;
        let rows = unless_empty(Rows::labelled(table, schema, &totals), &file, schema, collective)?;
        Ok(Self {
            schema: schema.continued_on(&rows, collective),
            remarks: None,
            omissions: Omissions::agree(&rows, &file, collective),
            columns,
            rows: rows.with_extras(&extras, &file, collective)?,
        })
    }
}

fn unless_empty(rows: Rows, file: &str, schema: &Schema, collective: &dyn Collective) -> Result<Rows, Error> {
    let error = || Error::NoLabelledRows { file: file.to_owned(), target: schema.target.clone() };
    collective.any(rows.count() > 0).then_some(rows).ok_or_else(error)
}

impl Schema {
    /// Records what the training table's columns turned out to hold.
    fn learn(&mut self, requests: &[Request], vocabularies: &[Option<Vocabulary>], extras: &[Extra]) {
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
        let names = features.chain([&self.target]).chain(extras.iter().map(|extra| &extra.name));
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
fn with_cure(error: table::Error, schema: &Schema, extras: &[Extra]) -> Error {
    let (column, fields) = match error.problem.cause() {
        Problem::NotANumber { column, .. } | Problem::OtherUnit { column, .. } => {
            (column, "`numeric`, `categorical` or `ignore`")
        }
        Problem::NotADate { column, .. }
        | Problem::NotATime { column, .. }
        | Problem::NotABoolean { column, .. } => (column, "`categorical` or `ignore`"),
        Problem::NotCells { column, .. } => (column, "`ignore`"),
        _ => return error.into(),
    };
    let mut others = extras.iter().map(|extra| &extra.name).chain([&schema.target]);
    if others.any(|other| other.to_lowercase() == column.to_lowercase()) {
        return error.into();
    }
    Error::UnfitFeature { error: error.into(), fields }
}

impl RankShare {
    /// What the first header of any rank tells of the columns.
    pub fn header(
        &self,
        columns: &Columns,
        collective: &dyn Collective,
    ) -> Result<(Schema, Vec<Hints>), Error> {
        let own = (!self.is_empty_shard).then(|| columns.resolve(&self.source)).transpose()?;
        let target = columns.target.clone().unwrap_or_else(|| "y".to_owned());
        let first = collective.gather(own).into_iter().flatten().next();
        first.ok_or_else(|| Error::NoLabelledRows { file: self.file.clone(), target })
    }

    /// Refuses a shard that has more than the first one's `features`, which were requested.
    fn refuse_extra_column(
        &self,
        columns: &Columns,
        features: usize,
        requests: &[Request],
    ) -> Result<(), Error> {
        let (own, _) = columns.resolve(&self.source)?;
        if own.features.len() <= features {
            return Ok(());
        }
        let read = requests.iter().filter(|request| request.kind != Kind::Label);
        let found: HashSet<usize> = read.map(|request| request.column).collect();
        let is_extra = |name: &&str| self.source.column(name).is_ok_and(|column| !found.contains(&column));
        let column = own.names().find(is_extra).unwrap_or_default().to_owned();
        Err(Error::ExtraColumnInShard { file: self.source.file().to_owned(), column })
    }

    /// The features and the target as `schema` has them, the extras, and then columns that may label a total.
    fn plan(&self, schema: &Schema, extras: &[Extra]) -> Result<ReadPlan, Error> {
        let source = &self.source;
        let mut plan = ReadPlan::new(if self.is_empty_shard {
            let kinds = schema.kinds(source).chain([schema.target_kind()]);
            kinds.map(|kind| Request { column: 0, kind }).collect()
        } else {
            schema.labelled_requests(source)?
        });
        for Extra { name, role } in extras {
            let column = if self.is_empty_shard { 0 } else { source.column(name)? };
            let index = plan.requests.len();
            plan.requests.push(Request { column, kind: Kind::Word });
            match role {
                Role::Group => {}
                Role::Weight | Role::AbsentWeight | Role::Number => plan.guess(index, Guess::Amount),
                Role::Time => plan.guess(index, Guess::Time(source.date_order().or(schema.date_order(name)))),
            }
        }
        plan.requests.extend(totals::label_requests(source, &plan.requests));
        Ok(plan)
    }

    fn read(self, plan: &mut ReadPlan, collective: &dyn Collective) -> Result<table::Table, table::Error> {
        let share = self.source.share(self.part, self.parts, |crossing| collective.gather(crossing))?;
        plan.read(&share, collective)
    }
}
