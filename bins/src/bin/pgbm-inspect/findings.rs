//! One pass over the table, for all that was asked of it.

use std::path::Path;

use muster::boosting::Omissions;
use muster::exit::Failure;
use muster::output::note;
use muster_boost::inspect::{Assessment, Assessor, PermutationImportance, Permuter, Rows};
use muster_boost::{Dataset, Error, Model};
use muster_formats::table::{Kind, Problem, Request, Source};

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
        let source = Source::open(input, &schema.options(flags.common.decimal))?;
        let file = source.file().to_owned();
        let mut permuter = (flags.importance == Some(Importance::Permutation)).then(|| Permuter::new(model));
        let lacks_target = source
            .column(&schema.target)
            .is_err_and(|error| matches!(error.problem, Problem::UnknownColumn { .. }));
        let is_labelled = permuter.is_none() || !lacks_target;
        let mut requests = if is_labelled {
            schema.labelled_requests(&source)?
        } else {
            schema.feature_requests(&source)?
        };
        let weight_column = flags.weight.as_ref().map(|_| requests.len());
        if let Some(name) = &flags.weight {
            requests.push(Request { column: source.column(name)?, kind: Kind::Finite });
        }

        let assessor = Assessor::new(model, &flags.quantiles, flags.coverage);
        let mut assessor = if flags.report.is_some() { assessor.with_curve() } else { assessor };
        let (mut omissions, mut rows_before, mut weighty_rows, mut used_rows) =
            (Omissions::default(), 0, 0, 0);
        for table in source.batches(requests) {
            let dataset = if is_labelled {
                Dataset::labelled(table?, schema)
            } else {
                Dataset::unlabelled(table?, schema)
            };
            let rows = Rows::checked(&dataset, model, weight_column, rows_before)
                .map_err(|error| Failure::bad_input(format!("{file}: {error}")))?;
            if is_labelled {
                assessor.add(&rows, flags.common.simd());
            }
            permuter.iter_mut().for_each(|permuter| permuter.add(&rows));
            omissions.add(dataset.rows_without_target(), dataset.strangers());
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
