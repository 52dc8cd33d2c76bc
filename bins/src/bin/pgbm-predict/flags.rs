//! The command line of `pgbm-predict`.

use std::path::PathBuf;

use clap::Parser;
use muster::boosting::{CommonFlags, family, level};
use muster_boost::Distribution;

/// Forecasts each row of a table
///
/// Prints {"mean":…,"sd":…,"quantiles":[…]} for each row, in the table's order; for classes, the likeliest and all
/// probabilities. Columns are matched by name;
/// the target and any others that the model does not use are ignored. From a pipe, each row of CSV or JSON
/// lines is answered as it comes.
#[derive(Parser)]
#[command(name = "pgbm-predict", version)]
#[command(
    after_help = "Example:\n  pgbm-predict --model price.model --input new.csv --quantiles 0.1,0.9 --keep id --csv"
)]
pub struct Flags {
    /// The model that pgbm-fit wrote
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,

    /// CSV, JSON lines, Parquet, safetensors, .npy, .npz, or a folder of parts; - for standard input
    #[arg(long, value_name = "TABLE")]
    pub input: PathBuf,

    /// Where to write; a file appears whole or not at all
    #[arg(long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,

    /// The levels of the quantiles, each between 0 and 1
    #[arg(long, value_name = "LEVELS", value_delimiter = ',', default_value = "0.05,0.5,0.95", value_parser = level)]
    pub quantiles: Vec<f64>,

    /// Also draw this many samples from each forecast
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub samples: u32,

    /// The seed of the samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Also give each forecast's density at the row's target, or its probability if the forecast is of counts or classes
    #[arg(long)]
    pub density: bool,

    /// Forecast with this family, at the model's mean and standard deviation [default: the model's own shape]
    #[arg(long, value_name = "FAMILY", ignore_case = true, value_parser = family())]
    pub distribution: Option<Distribution>,

    /// Take standard deviations from the leaves, uncalibrated, with this correlation between trees
    #[arg(long, value_name = "RHO", allow_negative_numbers = true, value_parser = correlation)]
    pub tree_correlation: Option<f64>,

    /// Copy this column's text to the output; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub keep: Vec<String>,

    /// Write CSV with a header, in place of JSON lines
    #[arg(long)]
    pub csv: bool,

    #[command(flatten)]
    pub common: CommonFlags,
}

fn correlation(text: &str) -> Result<f64, &'static str> {
    let correlation = text.trim().parse().ok().filter(|correlation: &f64| correlation.abs() <= 1.0);
    correlation.ok_or("a correlation lies from -1 to 1, such as 0.03")
}
