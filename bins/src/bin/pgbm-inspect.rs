//! Scores a model's forecasts on a table.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use muster::boosting::{CommonFlags, Omissions, read_model};
use muster::exit::{Exit, Failure, finish};
use muster::output::emit;
use muster_boost::{Dataset, Error, Score, Scorer};
use muster_collective::Solo;
use muster_formats::table::Source;
use serde::Serialize;

/// Scores a model's forecasts on a table
///
/// Prints one JSON line: the rows scored, the RMSE of the means, the CRPS, and the share of targets inside
/// their central 90% interval.
#[derive(Parser)]
#[command(name = "pgbm-inspect", version)]
#[command(after_help = "Example:\n  pgbm-inspect --model price.model --input test.csv")]
struct Flags {
    /// The model that pgbm-fit wrote
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// A table with the model's features and its target; - for standard input
    #[arg(long, value_name = "TABLE")]
    input: PathBuf,

    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Serialize)]
struct Line {
    rows: usize,
    #[serde(flatten)]
    score: Score,
}

fn main() -> ExitCode {
    finish(run(&Flags::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    flags.common.start_threads(1)?;
    let model = read_model(&flags.model)?;
    let source = Source::open(&flags.input, &model.schema.options(flags.common.decimal))?;
    let (file, requests) = (source.file().to_owned(), model.schema.labelled_requests(&source)?);
    let (mut scorer, mut omissions) = (Scorer::default(), Omissions::default());
    for table in source.batches(requests) {
        let dataset = Dataset::labelled(table?, &model.schema);
        scorer.add(model.law(), &model.forecast(&dataset, flags.common.simd()), dataset.targets());
        omissions.add(dataset.rows_without_target(), dataset.strangers());
    }
    if scorer.rows() == 0 {
        return Err(Error::NoRows { file, target: model.schema.target }.into());
    }
    omissions.report(&file, &model.schema);
    emit(&Line { rows: scorer.rows(), score: scorer.score(&Solo) })?;
    Ok(Exit::Done)
}
