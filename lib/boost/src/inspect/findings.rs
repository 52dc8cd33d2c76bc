//! One pass over a table, for all that was asked of it.

use muster_collective::Solo;
use muster_table::{Kind, Options, Problem, Request, Source};

use super::assessment::Assessor;
use super::permutation::Permuter;
use super::{Assessment, PermutationImportance, Shuffles};
use crate::settings::require_level;
use crate::{Error, Input, Law, Model, Omissions, Reading, Rows, Schema, Simd};

/// What to find out about a model from a table.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// How the table's text is written.
    pub reading: Reading,
    /// A column to weigh each row by.
    pub weight: Option<String>,
    /// The levels of the pinball loss, each between 0 and 1. Without any, there are no scores.
    pub quantiles: Vec<f64>,
    /// The share of targets that the central interval should hold.
    pub coverage: f64,
    /// Whether to gather the curves that [`Model::report`] plots.
    pub has_curves: bool,
    /// With these, features are ranked by permutation, and the table needs no target.
    pub shuffles: Option<Shuffles>,
    /// The vector instructions to use.
    pub simd: Simd,
}

/// What a table showed.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The scores, if it has the target.
    pub assessment: Option<Assessment>,
    /// If it was asked for.
    pub permutation: Option<PermutationImportance>,
    /// Its name, and what was left out of it.
    pub omissions: Omissions,
}

impl Model {
    /// Scores the model on a table, and may rank its features by it.
    pub fn inspect(&self, input: impl Into<Input>, inspection: &Inspection) -> Result<Findings, Error> {
        inspection.quantiles.iter().try_for_each(|&level| require_level("quantiles", level))?;
        require_level("coverage", inspection.coverage)?;
        let schema = &self.schema;
        let (source, mut requests) = open(input.into(), schema, inspection)?;
        let is_labelled = requests.len() > schema.features.len();
        let weight_column = inspection.weight.as_ref().map(|_| requests.len());
        if let Some(name) = &inspection.weight {
            requests.push(Request { column: source.column(name)?, kind: Kind::Finite });
        }

        let mut omissions = Omissions::of(&source);
        let mut assessor =
            Assessor::new(self, &inspection.quantiles, inspection.coverage, inspection.has_curves);
        let forecaster = self.forecaster(inspection.simd);
        let mut permuter = inspection.shuffles.map(|_| Permuter::new(self));
        let batches: Box<dyn Iterator<Item = Result<Rows, Error>>> = match is_labelled {
            true => Box::new(Rows::batches(source, requests, schema)),
            false => Box::new(source.batches(requests).map(|table| Ok(Rows::unlabelled(table?, schema)))),
        };
        let (mut rows_before, mut has_rows, mut has_weight) = (0, false, false);
        for rows in batches {
            let mut rows = rows?;
            rows.weights = weight_column.map(|column| rows.column(column));
            self.check_rows(&rows, rows_before, &omissions.file)?;
            if is_labelled {
                assessor.add(&forecaster.outlook(&rows, &mut omissions), &rows);
            }
            permuter.iter_mut().for_each(|permuter| permuter.add(&rows));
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
            _ => {
                let permutation =
                    permuter.zip(inspection.shuffles).map(|(rows, shuffles)| rows.importance(shuffles));
                Ok(Findings { assessment: assessor.finish(), permutation, omissions })
            }
        }
    }

    /// Refuses a weight or a target that cannot be scored. Earlier batches of `file` had `rows_before`.
    fn check_rows(&self, rows: &Rows, rows_before: u64, file: &str) -> Result<(), Error> {
        rows.check_classes(&self.schema, file, &Solo)?;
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

/// The table, with requests for the features, and then for the target if it is needed or there.
fn open(input: Input, schema: &Schema, inspection: &Inspection) -> Result<(Source, Vec<Request>), Error> {
    let needs_target = inspection.shuffles.is_none();
    let mut options = Options { allows_labels: needs_target, ..inspection.reading.over(schema.options()) };
    options.optional_fields.extend(needs_target.then_some(&*schema.target));
    let source = input.open(&options)?;
    let is_absent = |error: &Error| match error {
        Error::Table(error) => matches!(error.problem, Problem::UnknownColumn { .. }),
        _ => matches!(error, Error::TargetLeftOut { .. }),
    };
    let requests = match schema.labelled_requests(&source) {
        Err(error) if !needs_target && is_absent(&error) => schema.feature_requests(&source)?,
        requests => requests?,
    };
    Ok((source, requests))
}
