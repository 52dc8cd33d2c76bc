//! The command line of `pgbm-fit`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Arg, Args, Parser, ValueEnum};
use muster::boosting::{CommonFlags, failure, family};
use muster_boost::{Distribution, Monotone, Plan, Settings, VarianceMethod};
use muster_cli::exit::Failure;

use crate::columns::ColumnFlags;
use crate::loss::LossFlags;
use crate::series::SeriesFlags;
use muster_job::Setting;

const EXAMPLE: &str = "Example:
  mpirun -n 4 pgbm-fit --train train.csv --valid valid.csv --target price --model price.model";

/// Trains a boosted model that forecasts a mean and a calibrated distribution, the probabilities of classes, or series
///
/// Runs alone, as the ranks of mpirun or srun, or from one command on each of --nodes; the model's bytes are
/// always the same. Prints a JSON line for each event, the last being {"event":"done",…}. On SIGUSR1 or SIGTERM
/// it saves its trees and exits 75, and the same command resumes.
#[derive(Parser)]
#[command(name = "pgbm-fit", version, allow_negative_numbers = true, after_help = EXAMPLE, mut_args = with_underscores)]
pub struct Flags {
    /// CSV, JSON lines, Parquet, safetensors, .npy, or a folder of parts; - for standard input. {rank} gives each rank its own file
    #[arg(long, value_name = "TABLE")]
    pub train: PathBuf,

    /// A table to score the model on while it grows. A plain run stops early by it
    #[arg(long, value_name = "TABLE")]
    pub valid: Option<PathBuf>,

    /// Where to write the model; an old one is replaced only once the new one is complete
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,

    #[command(flatten)]
    pub columns: ColumnFlags,

    /// Features that the mean may only rise or fall with, as size=1,price=-1; or a direction for each feature
    #[arg(long, value_name = "DIRECTIONS", value_delimiter = ',', allow_hyphen_values = true, value_parser = constraint)]
    monotone_constraints: Vec<Monotone>,

    /// A model to add trees to, in a plain run of --n-estimators or 100
    #[arg(long, value_name = "FILE")]
    pub init_model: Option<PathBuf>,

    /// Save the trees as often as 2% of the time allows, and not only every minute. PGBM's True and False are no files
    /// [default FILE: MODEL.checkpoint]
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<Option<PathBuf>>,

    /// Below 2, print no progress lines
    #[arg(short, long, value_name = "LEVEL", default_value_t = 2)]
    pub verbose: u8,

    /// Print a progress line after every this many trees
    #[arg(long, value_name = "TREES", default_value = "10")]
    pub report_every: NonZeroUsize,

    #[command(flatten)]
    pub series: SeriesFlags,

    #[command(flatten)]
    parameters: Parameters,

    #[command(flatten)]
    pub loss: LossFlags,

    #[command(flatten)]
    pub common: CommonFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Parameters")]
struct Parameters {
    /// Make one plain run of at most this many trees. Without it, the fit chooses each parameter that is not given
    #[arg(long, value_name = "N")]
    n_estimators: Option<usize>,

    /// The share of each tree's step that is taken [default: chosen, or 0.1 in a plain run]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f64>,

    /// The most leaves of a tree [default: chosen, or 32 in a plain run]
    #[arg(long, value_name = "N")]
    max_leaves: Option<usize>,

    /// The most bins of a feature, one of which is for missing cells
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_bin)]
    max_bin: usize,

    /// The fewest rows of a leaf [default: chosen, or 3 in a plain run]
    #[arg(long, value_name = "N")]
    min_data_in_leaf: Option<usize>,

    /// The gain that a split must exceed
    #[arg(long, value_name = "GAIN", default_value_t = Settings::default().min_split_gain)]
    min_split_gain: f64,

    /// The L2 penalty on leaf values, in typical rows [default: chosen, or 1 in a plain run]
    #[arg(long, value_name = "LAMBDA")]
    reg_lambda: Option<f64>,

    /// The chance that a tree sees a row [default: chosen, or 1 in a plain run]
    #[arg(long, value_name = "SHARE")]
    bagging_fraction: Option<f64>,

    /// The share of the features that a tree sees [default: chosen, or 1 in a plain run]
    #[arg(long, value_name = "SHARE")]
    feature_fraction: Option<f64>,

    /// Stop after this many trees without a lower loss, and keep the best; 0 turns it off. A plain run needs --valid or --time for it [default: chosen, or 100 in a plain run]
    #[arg(long, value_name = "TREES")]
    early_stopping_rounds: Option<usize>,

    /// How the variance is estimated [default: calibrated, or leaves with --tree-correlation]
    #[arg(long, value_name = "METHOD")]
    variance: Option<Variance>,

    /// For --variance leaves, the correlation between successive trees; higher gives narrower intervals
    /// [default: log10(rows) / 100]
    #[arg(long, value_name = "RHO")]
    tree_correlation: Option<f64>,

    /// The family of the forecasts [default: the shape that calibration learns, or normal for --variance leaves]
    #[arg(long, value_name = "FAMILY", ignore_case = true, value_parser = family())]
    distribution: Option<Distribution>,

    /// Choose the family, and for --variance leaves the tree correlation, by CRPS on the validation rows
    #[arg(long)]
    optimize_distribution: bool,

    /// PGBM's count of splits to try under constraints. It has no effect, as every allowed split is tried
    #[arg(long, value_name = "N")]
    monotone_iterations: Option<NonZeroUsize>,

    /// With --device gpu, that of a host's first rank; the others take the next [default: 0]
    #[arg(long, value_name = "N")]
    gpu_device_id: Option<u32>,

    /// The seed of all random choices
    #[arg(long, value_name = "N", default_value_t = Settings::default().seed)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Variance {
    /// From residuals that the trees have not seen
    Calibrated,
    /// From the spread of the gradients in each leaf, as in the PGBM paper
    Leaves,
}

fn constraint(text: &str) -> Result<Monotone, &'static str> {
    let (feature, direction) = text.rsplit_once('=').map_or((None, text), |(name, rest)| (Some(name), rest));
    let direction = direction.trim().parse().ok().filter(|direction| (-1..=1).contains(direction));
    let direction =
        direction.ok_or("that is no direction; write NAME=1 for rising, or NAME=-1 for falling")?;
    Ok(Monotone { feature: feature.map(str::to_owned), direction })
}

/// PGBM's template spells its flags as `--max_leaves`.
fn with_underscores(flag: Arg) -> Arg {
    match flag.get_long().filter(|name| name.contains('-')).map(|name| name.replace('-', "_")) {
        Some(name) => flag.alias(name),
        None => flag,
    }
}

/// What all ranks must agree on among a rank's `settings`.
pub fn shared(settings: &[Setting]) -> Vec<Setting> {
    const OWN: &str = "model checkpoint threads simd decimal date-order header no-header nodes processes nr \
        MASTER_ADDR MASTER_PORT backend device gpu-device-id";
    let shared = settings.iter().filter(|(name, _)| !OWN.split(' ').any(|own| own == name));
    let without_paths = |(name, values): &Setting| {
        let kind = |value: &String| match &**name {
            "train" | "valid" if value.contains("{rank}") => "a shard for each rank".to_owned(),
            "train" | "valid" => "one table".to_owned(),
            "init-model" | "loss-command" => "given".to_owned(),
            _ => value.clone(),
        };
        (name.clone(), values.iter().map(kind).collect())
    };
    shared.map(without_paths).collect()
}

impl Flags {
    /// Where the user wants the checkpoint, if not beside the model.
    pub fn checkpoint_file(&self) -> Option<&Path> {
        self.checkpoint.as_ref()?.as_deref().filter(|_| self.checkpoint_switch().is_none())
    }

    pub fn saves_often(&self) -> bool {
        self.checkpoint_switch().unwrap_or(self.checkpoint.is_some())
    }

    fn checkpoint_switch(&self) -> Option<bool> {
        match &*self.checkpoint.as_ref()?.as_ref()?.to_str()?.to_lowercase() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }

    pub fn first_gpu(&self) -> usize {
        self.parameters.gpu_device_id.unwrap_or(0) as usize
    }

    /// All but the initial model. Flags that have no effect are told to `note`.
    pub fn plan(&self, note: impl Fn(&str)) -> Result<Plan, Failure> {
        let given = &self.parameters;
        let plan = Plan {
            settings: Settings {
                n_estimators: given.n_estimators,
                learning_rate: given.learning_rate,
                max_leaves: given.max_leaves,
                max_bin: given.max_bin,
                min_data_in_leaf: given.min_data_in_leaf,
                min_split_gain: given.min_split_gain,
                reg_lambda: given.reg_lambda,
                bagging_fraction: given.bagging_fraction,
                feature_fraction: given.feature_fraction,
                early_stopping_rounds: given.early_stopping_rounds,
                seed: given.seed,
                shape: None,
            },
            loss: self.loss.objective()?,
            monotone_constraints: self.monotone_constraints.clone(),
            variance: given.variance.map(|variance| match variance {
                Variance::Calibrated => VarianceMethod::Calibrated,
                Variance::Leaves => VarianceMethod::Leaves,
            }),
            tree_correlation: given.tree_correlation,
            distribution: given.distribution,
            optimize_distribution: given.optimize_distribution,
            init_model: None,
        };
        plan.check().map_err(failure)?;
        if given.tree_correlation.is_some() && given.variance == Some(Variance::Calibrated) {
            note("--tree-correlation has no effect with --variance calibrated");
        }
        Ok(plan)
    }
}
