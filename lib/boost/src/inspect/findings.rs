//! One pass over a table, for all that was asked of it.

use std::ops::Range;
use std::path::Path;

use muster_collective::Solo;
use muster_table::{Kind, Options, Problem, Request, Source};

use super::assessment::Assessor;
use super::comparison::Comparer;
use super::effects::{Explained, Sampler};
use super::overlap::Marks;
use super::permutation::Permuter;
use super::{Assessment, Comparison, Gate, PermutationImportance, Shuffles};
use crate::data::Lexicon;
use crate::drift::DriftTally;
use crate::settings::{require, require_level};
use crate::{Drift, Error, Input, Law, Model, Omissions, Reading, Rows, Simd};

/// What to find out about a model from a table.
#[derive(Clone, Debug)]
pub struct Inspection<'a> {
    /// How the table's text is written.
    pub reading: Reading,
    /// A column to weigh each row by.
    pub weight: Option<String>,
    /// The levels of the pinball loss, each between 0 and 1. Without any, there are no scores.
    pub quantiles: Vec<f64>,
    /// The share of targets that the central interval should hold.
    pub coverage: f64,
    /// Whether to gather what [`Model::report`] plots: curves, contributions and drift.
    pub has_curves: bool,
    /// With these, features are ranked by permutation, and the table needs no target.
    pub shuffles: Option<Shuffles>,
    /// Whether to test all rows for drift, and do no more with their targets, which they need not have.
    pub tests_drift: bool,
    /// With this, the model is compared with another in place of being scored.
    pub gate: Option<Gate<'a>>,
    /// The vector instructions to use.
    pub simd: Simd,
}

impl Default for Inspection<'_> {
    fn default() -> Self {
        Self {
            reading: Reading::default(),
            weight: None,
            quantiles: vec![0.05, 0.5, 0.95],
            coverage: crate::score::COVERAGE,
            has_curves: false,
            shuffles: None,
            tests_drift: false,
            gate: None,
            simd: Simd::fastest(),
        }
    }
}

/// What a table showed.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The scores, if it has the target.
    pub assessment: Option<Assessment>,
    /// If it was asked for, as the next two are.
    pub permutation: Option<PermutationImportance>,
    /// How it compares with the training table.
    pub drift: Option<Drift>,
    /// How the model compares with another.
    pub comparison: Option<Comparison>,
    /// Its name, and what was left out of it.
    pub omissions: Omissions,
    pub(super) explained: Vec<Explained>,
}

/// An open table, and where its requests have what.
struct Reader {
    source: Source,
    /// The features come first.
    requests: Vec<Request>,
    /// Whether the target follows them.
    is_labelled: bool,
    weight: Option<usize>,
    /// The features and the target of the gate's old model.
    old: Range<usize>,
}

impl Model {
    /// Scores the model on a table, and finds whatever else the `inspection` asks for.
    pub fn inspect(&self, input: impl Into<Input>, inspection: &Inspection) -> Result<Findings, Error> {
        let &Inspection { ref quantiles, coverage, has_curves, shuffles, tests_drift, gate, simd, .. } =
            inspection;
        quantiles.iter().try_for_each(|&level| require_level("quantiles", level))?;
        require_level("coverage", coverage)?;
        require(
            "tolerance",
            gate.map_or(0.0, |gate| gate.tolerance),
            0.0..=f64::MAX,
            "finite and at least 0",
        )?;
        let mut assessor = gate.is_none().then(|| Assessor::new(self, quantiles, coverage, has_curves));
        let mut comparer = gate.map(|gate| Comparer::new(self, gate)).transpose()?;
        let mut permuter = shuffles.map(|_| Permuter::new(self));
        let mut drift = (tests_drift || has_curves && self.profile.is_some())
            .then(|| DriftTally::new(self))
            .transpose()?;
        let mut sampler = has_curves.then(|| self.explainer(simd).ok()).flatten().map(Sampler::new);
        let old = gate.and_then(|gate| gate.old).map(|old| (old.forecaster(simd), Lexicon::of(&old.schema)));

        let (schema, forecaster) = (&self.schema, self.forecaster(simd));
        let Reader { source, requests, is_labelled, weight, old: old_columns } =
            self.reader(input.into(), inspection)?;
        let mut omissions = Omissions::of(&source);
        let batches: Box<dyn Iterator<Item = Result<Rows, Error>>> = match is_labelled {
            true => Box::new(Rows::batches(source, requests, schema)),
            false => Box::new(source.batches(requests).map(|table| Ok(Rows::unlabelled(table?, schema)))),
        };
        let (mut rows_before, mut has_rows, mut has_weight) = (0, false, false);
        for rows in batches {
            let mut rows = rows?;
            let old = old.as_ref().map(|(forecaster, lexicon)| {
                let own = rows.split_off(old_columns.clone(), lexicon);
                (forecaster.outlook(&own, &mut Omissions::default()), own)
            });
            rows.weights = weight.map(|column| rows.column(column));
            self.check_rows(&rows, rows_before, &omissions.file)?;
            if is_labelled {
                let outlook = forecaster.outlook(&rows, &mut omissions);
                if let Some(assessor) = &mut assessor {
                    rows.check_classes(schema, &omissions.file, &Solo)?;
                    assessor.add(&outlook, &rows);
                }
                let old = old.as_ref().map(|(outlook, rows)| (outlook, rows));
                comparer.iter_mut().for_each(|comparer| comparer.add((&outlook, &rows), old));
            }
            permuter.iter_mut().for_each(|permuter| permuter.add(&rows));
            drift.iter_mut().for_each(|drift| drift.add(&rows));
            sampler.iter_mut().for_each(|sampler| sampler.add(&rows, &forecaster));
            omissions.add(&rows);
            rows_before += rows.table.rows() as u64;
            has_rows |= rows.count() > 0;
            has_weight |= (0..rows.count()).any(|row| rows.weight(row) > 0.0);
        }
        let file = omissions.file.clone();
        match (has_rows, has_weight) {
            (false, _) if is_labelled => Err(Error::NoLabelledRows { file, target: schema.target.clone() }),
            (false, _) => Err(Error::NoRows { file }),
            (_, false) => Err(Error::NoWeight { file }),
            _ => Ok(Findings {
                assessment: assessor.and_then(Assessor::finish),
                permutation: permuter.zip(shuffles).map(|(rows, shuffles)| rows.importance(shuffles)),
                drift: drift.map(DriftTally::finish),
                comparison: comparer
                    .map(|own| own.finish(|table| self.marks(table, inspection.reading)))
                    .transpose()?,
                omissions,
                explained: sampler.map(|sampler| sampler.rows).unwrap_or_default(),
            }),
        }
    }

    fn marks(&self, table: &Path, reading: Reading) -> Result<Marks, Error> {
        let Reader { source, requests, .. } =
            self.reader(table.into(), &Inspection { reading, ..Inspection::default() })?;
        let mut marks = Marks::default();
        for rows in Rows::batches(source, requests, &self.schema) {
            marks.add(&rows?);
        }
        Ok(marks)
    }

    fn reader(&self, input: Input, inspection: &Inspection) -> Result<Reader, Error> {
        let (schema, old) = (&self.schema, inspection.gate.and_then(|gate| gate.old).map(|old| &old.schema));
        let needs_target =
            inspection.gate.is_some() || inspection.shuffles.is_none() && !inspection.tests_drift;
        let mut options =
            Options { allows_labels: needs_target, ..inspection.reading.over(schema.options()) };
        options.optional_fields.extend(needs_target.then_some(&*schema.target));
        let source = input.open(&options)?;
        let is_absent = |error: &Error| match error {
            Error::Table(error) => matches!(error.problem, Problem::UnknownColumn { .. }),
            _ => matches!(error, Error::TargetLeftOut { .. }),
        };
        let mut requests = match schema.labelled_requests(&source) {
            _ if !needs_target && inspection.tests_drift => schema.feature_requests(&source)?,
            Err(error) if !needs_target && is_absent(&error) => schema.feature_requests(&source)?,
            requests => requests?,
        };
        let is_labelled = requests.len() > schema.features.len();
        let weight = inspection.weight.as_ref().map(|_| requests.len());
        if let Some(name) = &inspection.weight {
            requests.push(Request { column: source.column(name)?, kind: Kind::Finite });
        }
        let first = requests.len();
        requests.extend(old.map(|old| old.labelled_requests(&source)).transpose()?.into_iter().flatten());
        Ok(Reader { source, old: first..requests.len(), requests, is_labelled, weight })
    }

    /// Refuses a weight or a target that cannot be scored. Earlier batches of `file` had `rows_before`.
    fn check_rows(&self, rows: &Rows, rows_before: u64, file: &str) -> Result<(), Error> {
        let chances =
            if matches!(self.law(), Law::Binary) && rows.classes == 0 { &rows.targets[..] } else { &[] };
        for (index, &handle) in rows.handles.iter().enumerate() {
            let row = rows_before + u64::from(handle) + 1;
            return Err(match (rows.weight(index), chances.get(index)) {
                (weight, _) if weight.is_nan() => Error::MissingWeight { file: file.to_owned(), row },
                (weight, _) if weight < 0.0 => Error::NegativeWeight { file: file.to_owned(), row, weight },
                (_, Some(&target)) if !(0.0..=1.0).contains(&target) => {
                    Error::NotAChance { file: file.to_owned(), row, target }
                }
                _ => continue,
            });
        }
        Ok(())
    }
}
