//! Forecasts each row of a table, in constant memory.

mod lines;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use muster::boosting::{CommonFlags, Omissions, family, level, read_model};
use muster_boost::{Dataset, Distribution, Gaps, Law, Model, Schema};
use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::note;
use muster_table::{Kind, Options, Request, Source};

use lines::{Batch, Lines};

/// Forecasts each row of a table
///
/// Prints {"mean":…,"sd":…,"quantiles":[…]} for each row, in the table's order. Columns are matched by name;
/// the target and any others that the model does not use are ignored. From a pipe, each row of CSV or JSON
/// lines is answered as it comes.
#[derive(Parser)]
#[command(name = "pgbm-predict", version)]
#[command(
    after_help = "Example:\n  pgbm-predict --model price.model --input new.csv --quantiles 0.1,0.9 --keep id --csv"
)]
struct Flags {
    /// The model that pgbm-fit wrote
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// CSV, JSON lines, Parquet, safetensors, .npy or .npz; - for standard input
    #[arg(long, value_name = "TABLE")]
    input: PathBuf,

    /// Where to write; a file appears whole or not at all
    #[arg(long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// The levels of the quantiles, each between 0 and 1
    #[arg(long, value_name = "LEVELS", value_delimiter = ',', default_value = "0.05,0.5,0.95", value_parser = level)]
    quantiles: Vec<f64>,

    /// Also draw this many samples from each forecast
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    samples: u32,

    /// The seed of the samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Also give each forecast's density at the row's target, or its probability if the forecast is of counts
    #[arg(long)]
    density: bool,

    /// Forecast with this family, at the model's mean and standard deviation [default: the model's own shape]
    #[arg(long, value_name = "FAMILY", ignore_case = true, value_parser = family())]
    distribution: Option<Distribution>,

    /// Take standard deviations from the leaves, uncalibrated, with this correlation between trees
    #[arg(long, value_name = "RHO", allow_negative_numbers = true, value_parser = correlation)]
    tree_correlation: Option<f64>,

    /// Copy this column's text to the output; may be repeated
    #[arg(long, value_name = "COLUMN")]
    keep: Vec<String>,

    /// Write CSV with a header, in place of JSON lines
    #[arg(long)]
    csv: bool,

    #[command(flatten)]
    common: CommonFlags,
}

fn correlation(text: &str) -> Result<f64, &'static str> {
    let correlation = text.trim().parse().ok().filter(|correlation: &f64| correlation.abs() <= 1.0);
    correlation.ok_or("a correlation lies from -1 to 1, such as 0.03")
}

fn main() -> ExitCode {
    finish(run(&muster_cli::usage::parse()))
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    spare_inputs("--output", &flags.output, [&flags.model, &flags.input])?;
    flags.common.start_threads(1)?;
    // Once glibc has freed a block this large, it keeps smaller ones for the next batch. Otherwise it returns
    // them to the system, and each batch faults its pages in again.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
    let model = overridden(read_model(&flags.model)?, flags)?;
    let lines = Lines::new(flags, model.law())?;
    let (source, requests) = open(flags, &model.schema)?;
    let (file, features) = (source.file().to_owned(), model.schema.features.len());
    let kept_columns = requests.len() - flags.keep.len()..requests.len();

    let mut destination = Destination::open(&flags.output)?;
    // The header waits for the first batch, so that a small table with a fault prints nothing.
    let mut header = lines.header();
    let (mut omissions, mut first_row, mut empty_line) = (Omissions::of(&source), 0, None);
    for table in source.batches(requests) {
        let dataset = Dataset::unlabelled(table?, &model.schema);
        let gaps = Gaps::of(&dataset, &model);
        let forecasts = gaps.forecast(flags.common.simd());
        let kept = kept_columns.clone().map(|column| dataset.table().texts(column)).collect();
        let targets = flags.density.then(|| dataset.table().values(features));
        destination.put(&std::mem::take(&mut header))?;
        lines.write(&Batch { first_row, forecasts, targets, kept }, |text| destination.put(text))?;
        omissions.add_strangers(dataset.strangers().chain(gaps.strangers()));
        empty_line = empty_line.or(dataset.table().first_empty_line().map(|rows| first_row + rows as u64));
        first_row += dataset.rows() as u64;
    }
    destination.put(&header)?;
    destination.finish()?;
    omissions.report(&file, &model.schema);
    // Whoever lays the output beside the input's lines must know.
    if let Some(rows) = empty_line.filter(|&rows| rows < first_row) {
        note(format!(
            "{file}: empty lines, such as the one before row {}, are no rows and get no forecast",
            rows + 1
        ));
    }
    Ok(Exit::Done)
}

fn overridden(mut model: Model, flags: &Flags) -> Result<Model, Failure> {
    if matches!(model.law(), Law::Binary)
        && (flags.distribution.is_some() || flags.tree_correlation.is_some())
    {
        return Err(Failure::bad_input(format!(
            "{}: it forecasts the chance of a 1, which is a whole distribution; \
             leave out --distribution and --tree-correlation",
            flags.model.display()
        )));
    }
    if let Some(correlation) = flags.tree_correlation {
        model = model.with_tree_correlation(correlation);
    }
    Ok(match flags.distribution {
        Some(family) => model.with_family(family),
        None => model,
    })
}

/// The input, with requests for the features, for the target if it is needed, and for the kept columns.
fn open(flags: &Flags, schema: &Schema) -> Result<(Source, Vec<Request>), Failure> {
    let mut options = Options { is_live: true, keeps_blank_rows: true, ..flags.common.options(schema) };
    options.optional_fields.extend(flags.density.then_some(&*schema.target));
    let source = Source::open(&flags.input, &options)?;
    let mut requests =
        if flags.density { schema.labelled_requests(&source)? } else { schema.feature_requests(&source)? };
    for name in &flags.keep {
        requests.push(Request { column: source.column(name)?, kind: Kind::Verbatim });
    }
    Ok((source, requests))
}
