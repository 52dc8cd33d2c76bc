//! One pass over the table, for all that was asked of it.

use std::path::Path;

use muster::boosting::Omissions;
use muster_boost::inspect::{Assessment, Assessor, PermutationImportance, Permuter, Rows};
use muster_boost::{Dataset, Error, Gaps, Model, Schema};
use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_table::{Kind, Options, Problem, Request, Source};

use crate::flags::{Flags, Importance};

/// What a table showed.
#[derive(Default)]
pub struct Findings {
    pub file: String,
    pub assessment: Option<Assessment>,
    pub permutation: Option<PermutationImportance>,
}

impl Findings {
    pub fn of(input: &Path, model: &Model, flags: &Flags) -> Result<Self, Failure> {
        let schema = &model.schema;
        let mut permuter = (flags.importance == Some(Importance::Permutation)).then(|| Permuter::new(model));
        let (source, mut requests) = open(input, schema, flags, permuter.is_none())?;
        let (file, is_labelled) = (source.file().to_owned(), requests.len() > schema.features.len());
        let weight_column = flags.weight.as_ref().map(|_| requests.len());
        if let Some(name) = &flags.weight {
            requests.push(Request { column: source.column(name)?, kind: Kind::Finite });
        }

        let assessor = Assessor::new(model, &flags.quantiles, flags.coverage);
        let mut assessor = if flags.report.is_some() { assessor.with_curve() } else { assessor };
        let (mut omissions, mut rows_before, mut weighty_rows, mut used_rows) =
            (Omissions::of(&source), 0, 0, 0);
        let datasets: Box<dyn Iterator<Item = Result<Dataset, Error>>> = match is_labelled {
            true => Box::new(Dataset::batches(source, requests, schema)),
            false => Box::new(source.batches(requests).map(|table| Ok(Dataset::unlabelled(table?, schema)))),
        };
        for dataset in datasets {
            let dataset = dataset?;
            let rows = Rows::checked(&dataset, model, weight_column, rows_before)
                .map_err(|error| Failure::bad_input(format!("{file}: {error}")))?;
            if is_labelled {
                assessor.add(&rows, flags.common.simd());
                omissions.add_strangers(Gaps::of(&dataset, model).strangers());
            }
            permuter.iter_mut().for_each(|permuter| permuter.add(&rows));
            omissions.add(&dataset);
            rows_before += dataset.table().rows();
            (used_rows, weighty_rows) =
                (used_rows + dataset.rows(), weighty_rows + rows.with_weight().count());
        }
        match (used_rows, weighty_rows) {
            (0, _) if is_labelled => return Err(Error::NoRows { file, target: schema.target.clone() }.into()),
            (0, _) => return Err(Failure::bad_input(format!("{file}: it has no rows; give at least one"))),
            (_, 0) => {
                return Err(Failure::bad_input(format!("{file}: every weight is 0; give some row more")));
            }
            _ => omissions.report(&file, schema),
        }
        if !is_labelled {
            note(format!(
                "{file} has no column {:?}, so importance is the change in the means",
                schema.target
            ));
        }
        let permutation = permuter.map(|permuter| permuter.importance(flags.repeats.into(), flags.seed));
        Ok(Self { file, assessment: assessor.finish(), permutation })
    }
}

/// The input, with requests for the features, and then for the target if it is needed or there.
fn open(
    input: &Path,
    schema: &Schema,
    flags: &Flags,
    needs_target: bool,
) -> Result<(Source, Vec<Request>), Failure> {
    let mut options = Options { allows_labels: needs_target, ..flags.common.options(schema) };
    options.optional_fields.extend(needs_target.then_some(&*schema.target));
    let source = Source::open(input, &options)?;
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
