//! The command line of `pgbm-fit`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use muster::boosting::CommonFlags;
use muster_boost::{Distribution, Error, Settings};

use crate::columns::ColumnFlags;

const EXAMPLE: &str = "Example:
  mpirun -n 4 pgbm-fit --train train.csv --valid valid.csv --target price --model price.model";

/// Trains a boosted model that forecasts a mean and a variance
///
/// Runs alone, or as the ranks of mpirun or srun; the model's bytes are the same either way. Prints a JSON
/// line for each event, the last being {"event":"done",…}. On SIGUSR1 or SIGTERM it saves its trees and
/// exits 75, and the same command resumes.
#[derive(Parser)]
#[command(name = "pgbm-fit", version, allow_negative_numbers = true, after_help = EXAMPLE)]
pub struct Flags {
    /// CSV, JSON lines, Parquet, safetensors or .npy; - for standard input. {rank} gives each rank its own file
    #[arg(long, value_name = "TABLE")]
    pub train: PathBuf,

    /// A table to score the model on while it grows, and to stop early by
    #[arg(long, value_name = "TABLE")]
    pub valid: Option<PathBuf>,

    /// Where to write the model; an old one is replaced only once the new one is complete
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,

    #[command(flatten)]
    pub columns: ColumnFlags,

    /// Print a progress line after every this many trees
    #[arg(long, value_name = "TREES", default_value = "10")]
    pub report_every: NonZeroUsize,

    #[command(flatten)]
    parameters: Parameters,

    #[command(flatten)]
    pub common: CommonFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Parameters")]
struct Parameters {
    /// The most trees
    #[arg(long, value_name = "N", default_value_t = Settings::default().n_estimators)]
    n_estimators: usize,

    /// The share of each tree's step that is taken
    #[arg(long, value_name = "RATE", default_value_t = Settings::default().learning_rate)]
    learning_rate: f64,

    /// The most leaves of a tree
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_leaves)]
    max_leaves: usize,

    /// The most bins of a feature, one of which is for missing cells
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_bin)]
    max_bin: usize,

    /// The fewest rows of a leaf
    #[arg(long, value_name = "N", default_value_t = Settings::default().min_data_in_leaf)]
    min_data_in_leaf: usize,

    /// The gain that a split must exceed
    #[arg(long, value_name = "GAIN", default_value_t = Settings::default().min_split_gain)]
    min_split_gain: f64,

    /// The L2 penalty on leaf values
    #[arg(long, value_name = "LAMBDA", default_value_t = Settings::default().reg_lambda)]
    reg_lambda: f64,

    /// The chance that a tree sees a row
    #[arg(long, value_name = "SHARE", default_value_t = Settings::default().bagging_fraction)]
    bagging_fraction: f64,

    /// The share of the features that a tree sees
    #[arg(long, value_name = "SHARE", default_value_t = Settings::default().feature_fraction)]
    feature_fraction: f64,

    /// With --valid, stop after this many trees without a lower RMSE, and keep the best; 0 turns it off
    #[arg(long, value_name = "TREES", default_value_t = Settings::default().early_stopping_rounds)]
    early_stopping_rounds: usize,

    /// How the variance is estimated
    #[arg(long, value_name = "METHOD", default_value = "leaves")]
    variance: Variance,

    /// The correlation between successive trees; higher gives narrower intervals [default: log10(rows) / 100]
    #[arg(long, value_name = "RHO")]
    tree_correlation: Option<f64>,

    /// The family of the forecasts
    #[arg(long, value_name = "FAMILY", default_value = "normal")]
    distribution: Family,

    /// The seed of all random choices
    #[arg(long, value_name = "N", default_value_t = Settings::default().seed)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Variance {
    /// From the spread of the gradients in each leaf, as in the PGBM paper
    Leaves,
}

#[derive(Clone, Copy, ValueEnum)]
enum Family {
    Normal,
}

impl Flags {
    pub fn settings(&self) -> Result<Settings, Error> {
        let Parameters {
            n_estimators,
            learning_rate,
            max_leaves,
            max_bin,
            min_data_in_leaf,
            min_split_gain,
            reg_lambda,
            bagging_fraction,
            feature_fraction,
            early_stopping_rounds,
            variance: Variance::Leaves,
            tree_correlation,
            distribution,
            seed,
        } = self.parameters;
        let distribution = match distribution {
            Family::Normal => Distribution::Normal,
        };
        let settings = Settings {
            n_estimators,
            learning_rate,
            max_leaves,
            max_bin,
            min_data_in_leaf,
            min_split_gain,
            reg_lambda,
            bagging_fraction,
            feature_fraction,
            early_stopping_rounds,
            tree_correlation,
            distribution,
            seed,
        };
        settings.check().map(|()| settings)
    }
}
