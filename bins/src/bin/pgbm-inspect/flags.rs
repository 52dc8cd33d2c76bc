//! The command line, and what it asks for.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Parser, ValueEnum};
use muster::boosting::{CommonFlags, level, spare_folder};
use muster_boost::{Inspection, Shuffles};
use muster_cli::destination::spare_inputs;
use muster_cli::exit::Failure;
use muster_formats::paths::{collide, is_standard_output};

/// Scores a model on a table, ranks its features, and writes it in other forms
///
/// With --input it prints one JSON line: the rows scored, the RMSE of the means, the CRPS, the share of targets
/// inside their central interval, and the pinball loss. For classes it has log loss, accuracy, AUC and a confusion table.
/// --importance, or a FILE of -, takes standard output in place of that line.
#[derive(Parser)]
#[command(name = "pgbm-inspect", version)]
#[command(group(ArgGroup::new("work").required(true).multiple(true)))]
#[command(after_help = "Example:\n  pgbm-inspect --model price.model --input test.csv --report price.html")]
pub struct Flags {
    /// The model that pgbm-fit wrote
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,

    /// A file or a folder with the model's features and its target; - for standard input
    #[arg(long, value_name = "TABLE", group = "work")]
    pub input: Option<PathBuf>,

    /// The levels of the pinball loss, each between 0 and 1
    #[arg(long, value_name = "LEVELS", help_heading = "Scores", requires = "input")]
    #[arg(value_delimiter = ',', default_value = "0.05,0.5,0.95", value_parser = level)]
    pub quantiles: Vec<f64>,

    /// The share of targets that the central interval should hold
    #[arg(long, value_name = "LEVEL", help_heading = "Scores", requires = "input")]
    #[arg(default_value_t = 0.9, value_parser = level)]
    pub coverage: f64,

    /// Weigh each row by this column
    #[arg(long, value_name = "COLUMN", help_heading = "Scores", requires = "input")]
    pub weight: Option<String>,

    /// Print a line for each feature, the most important first
    #[arg(long, value_name = "KIND", help_heading = "Importance", group = "work")]
    #[arg(requires_if("permutation", "input"))]
    pub importance: Option<Importance>,

    /// How often each feature is shuffled
    #[arg(long, value_name = "N", help_heading = "Importance", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub repeats: u16,

    /// The seed of the shuffles
    #[arg(long, value_name = "N", help_heading = "Importance", default_value_t = 0)]
    pub seed: u64,

    /// Write the whole model as JSON [default: to standard output]
    #[arg(long, value_name = "FILE", help_heading = "Other forms", group = "work")]
    #[arg(num_args = 0..=1, default_missing_value = "-")]
    pub dump: Option<PathBuf>,

    /// Write a text model from which LightGBM predicts the same means
    #[arg(long, value_name = "FILE", help_heading = "Other forms", group = "work")]
    pub export_lightgbm: Option<PathBuf>,

    /// Write an HTML page: the learning curve and importance, and with --input scores and calibration
    #[arg(long, value_name = "FILE", help_heading = "Other forms", group = "work")]
    pub report: Option<PathBuf>,

    #[command(flatten)]
    pub common: CommonFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Importance {
    /// What its splits gained in training; needs no table
    Split,
    /// What shuffling it in the table does to the RMSE, or without a target to the means
    Permutation,
}

impl Flags {
    pub fn inspection(&self) -> Inspection {
        let shuffles = Shuffles { repeats: self.repeats.into(), seed: self.seed };
        Inspection {
            reading: self.common.reading(),
            weight: self.weight.clone(),
            quantiles: self.quantiles.clone(),
            coverage: self.coverage,
            has_curves: self.report.is_some(),
            shuffles: (self.importance == Some(Importance::Permutation)).then_some(shuffles),
            simd: self.common.simd(),
        }
    }

    fn outputs(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        [("--dump", &self.dump), ("--export-lightgbm", &self.export_lightgbm), ("--report", &self.report)]
            .into_iter()
            .filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    /// The flags that take standard output.
    fn printers(&self) -> impl Iterator<Item = &'static str> {
        let files = self.outputs().filter(|(_, path)| is_standard_output(path));
        self.importance.map(|_| "--importance").into_iter().chain(files.map(|(flag, _)| flag))
    }

    /// Whether standard output is left for the line of scores.
    pub fn prints_scores(&self) -> bool {
        self.printers().next().is_none()
    }

    /// Refuses outputs that would be mixed with each other, or replace an input.
    pub fn check_outputs(&self) -> Result<(), Failure> {
        if let [one, other, ..] = Vec::from_iter(self.printers())[..] {
            return Err(Failure::bad_input(format!(
                "{one} and {other} would both write to standard output; give {other} a file"
            )));
        }
        let mut taken: Vec<(&str, &Path)> = Vec::new();
        for (flag, path) in self.outputs().filter(|(_, path)| !is_standard_output(path)) {
            spare_inputs(flag, path, self.input.iter().chain([&self.model]))?;
            self.input.iter().try_for_each(|table| spare_folder(flag, path, table))?;
            if let Some((other, _)) = taken.iter().find(|(_, other)| collide(path, other)) {
                return Err(Failure::bad_input(format!(
                    "{}: {flag} would replace the file of {other}; give it another name",
                    path.display()
                )));
            }
            taken.push((flag, path));
        }
        Ok(())
    }
}
