//! Loads each rank's share of a table, under a schema that all ranks have agreed on.

use std::collections::HashSet;
use std::sync::Arc;

use muster_collective::Collective;
use muster_table::{self as table, Kind, Problem, Request, Share, Table};

use super::categories::Vocabulary;
use super::coding::{self, HUGE_CELLS, Rereader};
use super::columns::{Extra, Role};
use super::inference::{Guess, ReadPlan};
use super::remarks::Hints;
use super::{
    Columns, Form, Input, Omissions, RankShare, Remark, RemarkKind, Rows, Schema, TargetUse, classes,
    identifiers, stand_ins, text, totals,
};
use crate::{Error, TreeSettings};

/// Any word of a column that is rarer than so many others counts as missing.
const MOST_CATEGORIES: usize = 100_000;
/// Where one cell in this many has a word of its own, the trees learn what a new word means.
const SINGLE_ONE_IN: u64 = 50;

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
    /// The way to its numbers, if they are coded.
    pub(crate) exact: Option<Arc<Rereader>>,
    /// Whether a program has made its numbers, so that there is no table to keep a profile of.
    pub(crate) is_prepared: bool,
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

    /// Infers the schema from all ranks' rows.
    pub(crate) fn infer(
        share: RankShare,
        columns: Columns,
        target_use: TargetUse,
        settings: &TreeSettings,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let (mut schema, hints) = share.header(&columns, collective)?;
        let (extras, features, file) = (columns.extras(), schema.features.len(), share.file.clone());
        let mut plan = share.plan(&schema, &extras)?;
        if share.parts < collective.size() && !share.is_empty_shard {
            share.refuse_extra_column(&columns, features, &plan.requests)?;
        }
        plan.guess_features(&hints, columns.reading.date_order);
        match target_use {
            TargetUse::Amounts => plan.guess(features, Guess::Amount),
            TargetUse::Either => plan.guess(features, Guess::Target),
            TargetUse::Classes => plan.requests[features].kind = Kind::Word,
        }
        let share = share.own_rows(collective)?;
        let may_be_huge = share.about_cells() * collective.size() as u64 >= HUGE_CELLS;
        plan.surveying = may_be_huge.then_some((features, *settings));
        let mut table = plan.read(&share, collective).map_err(|error| with_cure(error, &schema, &extras))?;
        let requests = plan.requests;
        let is_huge = coding::is_huge(&table, &requests[..features], settings.max_bin, collective);
        if table.has_dropped_numbers() && !is_huge {
            table = share.read(&requests)?;
        }
        let totals = totals::find(&mut table, &requests, features, !is_huge, &file, collective)?;

        let vocabulary = |index: usize| Vocabulary::agree(table.words(index), MOST_CATEGORIES, collective);
        let vocabularies = Vec::from_iter(
            (0..features).map(|index| (requests[index].kind == Kind::Word).then(|| vocabulary(index))),
        );
        schema.learn_forms(&requests, &extras);
        schema.learn_words(&table, &vocabularies, settings.max_bin, collective);
        schema.classes = match requests[features] {
            Request { kind: Kind::Word, .. } => {
                classes::agree(table.words(features), false, &schema, &file, collective)?
            }
            Request { kind: Kind::Boolean, column } if target_use != TargetUse::Amounts => {
                let spelt = share.survey(&[Request { column, kind: Kind::Word }], 0, &mut |_, _| {})?;
                classes::agree(spelt.words(0), true, &schema, &file, collective)?
            }
            _ => Vec::new(),
        };
        let mut rows = unless_empty(Rows::labelled(table, &schema, &totals), &file, &schema, collective)?;
        let reader = Rereader { share, requests };
        if is_huge {
            let weighted = rows.clone().with_extras(&extras, &file, collective)?;
            rows.code_numbers(weighted, &schema, settings, &reader, plan.sample, collective)?;
        }

        let kinds = identifiers::remarks(&rows, &schema, &hints, &vocabularies, collective);
        let remarks = schema
            .names()
            .zip(&kinds)
            .filter_map(|(name, kind)| Some(Remark { column: name.to_owned(), kind: (*kind)? }));
        let remarks = Some(remarks.collect());
        let is_identifier =
            |column: usize| kinds.get(column).copied().flatten().is_some_and(RemarkKind::is_identifier);
        let is_kept = |column: usize| !is_identifier(column) && column <= features + extras.len();
        let needs_no_stand_ins = |feature: usize| {
            let (own, words) = (&schema.features[feature], vocabularies[feature].as_ref());
            let often_meets_new = words.is_some_and(|words| SINGLE_ONE_IN * words.singles >= words.cells);
            own.form == Form::Text || !own.rare_categories.is_empty() && often_meets_new
        };
        let needs_no_stand_ins =
            Vec::from_iter((0..features).filter(|&feature| is_kept(feature)).map(needs_no_stand_ins));
        rows.retain_columns(is_kept);
        schema.leave_out(is_identifier);
        schema.stand_ins = stand_ins::agree(&rows, &needs_no_stand_ins, collective);
        let omissions = Omissions::agree(&rows, &file, collective);
        let kept = reader.requests.iter().enumerate().filter(|&(column, _)| is_kept(column));
        let requests = kept.map(|(_, request)| *request).collect();
        let exact = is_huge.then(|| Rereader { requests, ..reader }.into());
        Ok(Self {
            schema,
            remarks,
            omissions,
            columns,
            exact,
            is_prepared: false,
            rows: rows.with_extras(&extras, &file, collective)?,
        })
    }

    /// Takes the numbers of a huge table as they were written, in place of their bins.
    pub(crate) fn read_exactly(&mut self) -> Result<(), Error> {
        if let Some(reader) = self.exact.take() {
            self.rows.use_exactly(reader.share.read(&reader.requests)?);
        }
        Ok(())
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
        let mut table = plan.read(&share.own_rows(collective)?, collective)?;
        let totals =
            totals::find(&mut table, &plan.requests, schema.features.len(), true, &file, collective)?;
        let rows = unless_empty(Rows::labelled(table, schema, &totals), &file, schema, collective)?;
        rows.check_classes(schema, &file, collective)?;
        Ok(Self {
            exact: None,
            is_prepared: false,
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
    fn learn_forms(&mut self, requests: &[Request], extras: &[Extra]) {
        for (feature, request) in self.features.iter_mut().zip(requests) {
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

    /// Makes each column of words a text or categories. Of those, fewer than `max_bin` are common, as one bin is for gaps.
    fn learn_words(
        &mut self,
        table: &Table,
        vocabularies: &[Option<Vocabulary>],
        max_bin: usize,
        collective: &dyn Collective,
    ) {
        for (index, (feature, vocabulary)) in self.features.iter_mut().zip(vocabularies).enumerate() {
            let Some(vocabulary) = vocabulary else { continue };
            // So far, only those that the user has named as such have categories.
            if feature.categories.is_none() && text::is_text(table.words(index), vocabulary, collective) {
                feature.form = Form::Text;
                feature.terms = text::agree_on_terms(table.words(index), vocabulary, collective);
            } else {
                let (common, rare) =
                    vocabulary.most_frequent.split_at(vocabulary.most_frequent.len().min(max_bin - 1));
                (feature.categories, feature.rare_categories) = (Some(common.to_vec()), rare.to_vec());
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
    pub(crate) fn header(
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

    /// This rank's rows.
    pub fn own_rows(self, collective: &dyn Collective) -> Result<Share, table::Error> {
        self.source.share(self.part, self.parts, |crossing| collective.gather(crossing))
    }
}
