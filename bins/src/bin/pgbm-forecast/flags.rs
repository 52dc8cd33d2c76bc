//! The command line of `pgbm-forecast`.

use std::path::PathBuf;

use clap::Parser;
use muster::boosting::{CommonFlags, level};
use muster_forecast::Question;

const EXAMPLE: &str = "Example:
  pgbm-forecast --model sales.model --history sales.csv --future plan.csv --sum-by brand --total --quantiles 0.1,0.5,0.9";

/// Forecasts each series of a history, and their sums
///
/// Prints {"series":{…},"time":…,"step":1,"mean":…,"sd":…,"quantiles":[…]} for each series and each step after the history's end,
/// and then the same for each sum. The model is one that pgbm-fit trained with --horizon.
#[derive(Parser)]
#[command(name = "pgbm-forecast", version, after_help = EXAMPLE)]
pub struct Flags {
    /// The model that pgbm-fit wrote
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,

    /// A table like the one that it was trained on, up to the latest time; - for standard input
    #[arg(long, value_name = "TABLE")]
    pub history: PathBuf,

    /// The series, the time and the --known columns for each step ahead
    #[arg(long, value_name = "TABLE")]
    pub future: Option<PathBuf>,

    /// Forecast fewer steps than the model was trained for
    #[arg(long, value_name = "STEPS")]
    horizon: Option<usize>,

    /// The levels of the quantiles, each between 0 and 1
    #[arg(long, value_name = "LEVELS", value_delimiter = ',', default_value = "0.05,0.5,0.95", value_parser = level)]
    pub quantiles: Vec<f64>,

    /// Also forecast the sum for each cell of a key or a static column, or of several between commas; may be repeated
    #[arg(long, value_name = "COLUMNS")]
    sum_by: Vec<String>,

    /// Also forecast the sum of all series
    #[arg(long)]
    total: bool,

    /// Let each step stand for the sum from the first step up to it
    #[arg(long)]
    cumulative: bool,

    /// Also draw this many joint paths of all series
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=10_000))]
    pub samples: u16,

    /// The seed of the samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Also give a base and what each column adds to it; their sum is the mean
    #[arg(long)]
    pub explain: bool,

    /// Write CSV with a header, in place of JSON lines
    #[arg(long)]
    pub csv: bool,

    /// Where to write; a file appears whole or not at all
    #[arg(long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,

    /// Also write an HTML page of fan charts, the backtest, and its coverage by step
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,

    #[command(flatten)]
    pub common: CommonFlags,
}

impl Flags {
    pub fn question(&self) -> Question {
        Question {
            horizon: self.horizon,
            quantiles: self.quantiles.clone(),
            sum_by: self.sum_by.clone(),
            total: self.total,
            is_cumulative: self.cumulative,
            samples: self.samples.into(),
            seed: self.seed,
            explains: self.explain,
            reading: self.common.reading(),
            simd: self.common.simd(),
        }
    }
}
