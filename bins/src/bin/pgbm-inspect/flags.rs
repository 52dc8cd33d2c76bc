//! The command line, and what it asks for.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Parser, ValueEnum};
use muster::boosting::{CommonFlags, level, spare_folder};
use muster_boost::{Gate, Inspection, Model, Shuffles};
use muster_cli::destination::spare_inputs;
use muster_cli::exit::Failure;
use muster_formats::paths::{collide, is_standard_output};

/// Scores a model on a table or against another, tests a table for drift, ranks features, and writes other forms
///
/// With --input it prints one JSON line: the rows scored, the RMSE of the means, the CRPS, the share of targets
/// inside their central interval, and the pinball loss. For classes it has log loss, accuracy, AUC and a confusion table.
/// --against, --drift, --importance, or a FILE of -, takes standard output in place of that line.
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

    /// Compare the model with this one on the table, and exit 4 if it is worse; it passes if there is no such file yet
    #[arg(long, value_name = "OLD", help_heading = "Unattended", requires = "input")]
    pub against: Option<PathBuf>,

    /// How much worse it may be beyond noise, such as 5% or 0.05
    #[arg(long, value_name = "SHARE", help_heading = "Unattended", requires = "against")]
    #[arg(default_value = "5%", value_parser = tolerance)]
    pub tolerance: f64,

    /// The table that the model was trained on; exit 4 if that has over a tenth of the rows that are to judge it
    #[arg(long, value_name = "TABLE", help_heading = "Unattended", requires = "against")]
    pub train: Option<PathBuf>,

    /// Compare each feature of the table with training, and exit 4 if one that matters has drifted; needs no target
    #[arg(long, help_heading = "Unattended", requires = "input", conflicts_with = "weight")]
    pub drift: bool,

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

    /// Write an HTML page: the learning curve and importance, and with --input scores, drift and contributions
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

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        None => text.trim().parse().ok().filter(|&share| share <= 1.0),
    };
    share
        .filter(|share| (0.0..=f64::MAX).contains(share))
        .ok_or("give a percentage such as 5%, or a share from 0 to 1")
}

impl Flags {
    /// `old` is the model of `--against`, if it exists.
    pub fn inspection<'a>(&'a self, old: Option<&'a Model>) -> Inspection<'a> {
        let shuffles = Shuffles { repeats: self.repeats.into(), seed: self.seed };
        Inspection {
            reading: self.common.reading(),
            weight: self.weight.clone(),
            quantiles: self.quantiles.clone(),
            coverage: self.coverage,
            has_curves: self.report.is_some(),
            shuffles: (self.importance == Some(Importance::Permutation)).then_some(shuffles),
            tests_drift: self.drift,
            gate: self.against.as_ref().map(|_| Gate {
                old,
                tolerance: self.tolerance,
                training: self.train.as_deref(),
            }),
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
        let lines = [
            ("--against", self.against.is_some()),
            ("--drift", self.drift),
            ("--importance", self.importance.is_some()),
        ];
        lines
            .into_iter()
            .filter(|(_, is_given)| *is_given)
            .map(|(flag, _)| flag)
            .chain(files.map(|(flag, _)| flag))
    }

    /// A flag that was given, and that a model of series has no use for.
    pub fn only_for_rows(&self) -> Option<&'static str> {
        let lines = self.printers().filter(|&flag| flag != "--against");
        lines
            .chain(self.outputs().map(|(flag, _)| flag))
            .chain(self.weight.as_ref().map(|_| "--weight"))
            .chain(self.train.as_ref().map(|_| "--train"))
            .next()
    }

    /// Whether standard output is left for the line of scores.
    pub fn prints_scores(&self) -> bool {
        self.printers().next().is_none()
    }

    /// Refuses outputs that would be mixed with each other, or replace an input.
    pub fn check_outputs(&self) -> Result<(), Failure> {
        if let [one, other, ..] = Vec::from_iter(self.printers())[..] {
            let takes_file = self.outputs().any(|(flag, _)| flag == other);
            let cure =
                if takes_file { format!("give {other} a file") } else { "run them in turn".to_owned() };
            return Err(Failure::bad_input(format!(
                "{one} and {other} would both write to standard output; {cure}"
            )));
        }
        let mut taken: Vec<(&str, &Path)> = Vec::new();
        for (flag, path) in self.outputs().filter(|(_, path)| !is_standard_output(path)) {
            spare_inputs(
                flag,
                path,
                self.input.iter().chain(&self.train).chain(&self.against).chain([&self.model]),
            )?;
            self.input.iter().chain(&self.train).try_for_each(|table| spare_folder(flag, path, table))?;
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
