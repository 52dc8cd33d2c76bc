//! The command line of `pgbm-predict`.

use std::path::PathBuf;

use clap::Parser;
use muster::boosting::{CommonFlags, family, level, read_model};
use muster_boost::{Distribution, Law, Model, Query};
use muster_cli::exit::Failure;
use muster_formats::spelling::{advice, folded_name};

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
    #[arg(long, value_name = "TABLE", required_unless_present = "serve")]
    pub input: Option<PathBuf>,

    /// Answer each JSON line of standard input with a forecast or {"error":…}, and take up a replaced model
    #[arg(long, conflicts_with_all = ["input", "output", "csv"])]
    pub serve: bool,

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

    /// Also give a base and what each column adds to it; their sum is the mean, before any link
    #[arg(long)]
    pub explain: bool,

    /// Let this column be missing or unknown in every row, which is otherwise exit 4; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub allow_missing: Vec<String>,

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

impl Flags {
    pub fn query(&self) -> Query {
        let (reading, simd) = (self.common.reading(), Some(self.common.simd()));
        Query { reading, has_targets: self.density, keep: self.keep.clone(), simd }
    }

    pub fn allows_missing(&self, feature: &str) -> bool {
        self.allow_missing.iter().any(|name| folded_name(name) == folded_name(feature))
    }

    /// Reads the model, and gives it the variance and the family that were asked for.
    pub fn model(&self) -> Result<Model, Failure> {
        let mut model = read_model(&self.model)?;
        let refusal = |fault: &str| Err(Failure::bad_input(format!("{}: {fault}", self.model.display())));
        if matches!(model.law(), Law::Binary)
            && (self.distribution.is_some() || self.tree_correlation.is_some())
        {
            return refusal(
                "it forecasts probabilities, which are a whole distribution; leave out --distribution and --tree-correlation",
            );
        }
        let names = || model.schema.names().chain(model.schema.ignored.iter().map(String::as_str));
        let is_known = |name: &&String| names().any(|known| folded_name(known) == folded_name(name));
        if let Some(name) = self.allow_missing.iter().find(|name| !is_known(name)) {
            return refusal(&format!(
                "--allow-missing: it has no feature {name:?}; {}",
                advice(name, names())
            ));
        }
        if let Some(correlation) = self.tree_correlation {
            model = model.with_tree_correlation(correlation);
        }
        Ok(match self.distribution {
            Some(family) => model.with_family(family),
            None => model,
        })
    }
}

fn correlation(text: &str) -> Result<f64, &'static str> {
    let correlation = text.trim().parse().ok().filter(|correlation: &f64| correlation.abs() <= 1.0);
    correlation.ok_or("a correlation lies from -1 to 1, such as 0.03")
}
