//! `onnx-eval`: scores or times an ONNX model with ONNX Runtime.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use muster::exit::{Exit, Failure, finish};
use muster::output::emit;
use muster::quantising::config::QuantConfig;
use muster::quantising::scoring::{ScoreFlags, Scorer, scratch};
use muster::quantising::start_runtime;
use muster_quant::onnx::Model;
use muster_quant::samples::{Files, Samples};
use serde_json::json;

/// Runs an ONNX model on tensor files, and prints one line of metrics.
///
/// Labels give accuracy and top5. A --reference gives agreement, cosine and kl.
#[derive(Debug, Parser)]
#[command(name = "onnx-eval", version)]
#[command(
    after_help = "Example:\n  onnx-eval --model int8.onnx --data eval.safetensors --reference float.onnx"
)]
struct Flags {
    /// The model
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// The float model, or a folder in which --save-outputs has kept its outputs for the same samples
    #[arg(long, value_name = "FILE|DIR", requires = "data")]
    reference: Option<PathBuf>,

    /// Write the outputs there: a safetensors file for each file of --data
    #[arg(long, value_name = "DIR", requires = "data")]
    save_outputs: Option<PathBuf>,

    /// Print samples of the latency in place of metrics, for `latency-bench --samples`
    #[arg(long, requires = "data", conflicts_with_all = ["reference", "save_outputs", "command", "kernels"])]
    latency: bool,

    /// Print how many nodes of each operator the runtime really runs, in place of metrics
    #[arg(long, conflicts_with_all = ["reference", "save_outputs", "command"])]
    kernels: bool,

    /// A study's config, for its benchmark keys, eval_subset_size and the metric's name
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// What a bare number from CMD is called [default: the config's metric, accuracy]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,

    #[command(flatten)]
    scoring: ScoreFlags,
}

fn main() -> ExitCode {
    if muster_process::keeper::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    finish(run(&muster::usage::parse()).map(|()| Exit::Done))
}

fn run(flags: &Flags) -> Result<(), Failure> {
    let (scoring, config) = (&flags.scoring, QuantConfig::load(flags.config.as_deref())?);
    let model = Model::open(&flags.model)?;
    let runtime = &start_runtime(scoring.threads)?;
    if flags.kernels {
        return emit(&runtime.kernels(&model)?);
    }
    let files = scoring.data.as_deref().map(Files::open).transpose()?;
    let parts = files.as_ref().map(Files::read).transpose()?;
    let limit = scoring.samples.or(config.evaluation_samples()).map_or(usize::MAX, NonZeroUsize::get);
    let samples = parts.as_deref().map(Samples::new).transpose()?.map(|all| all.at_most(limit));
    if let Some(samples) = samples.as_ref().filter(|_| flags.latency) {
        let mut benchmark = config.benchmark(scoring.threads);
        benchmark.batch_size = scoring.batch_size.map_or(benchmark.batch_size, NonZeroUsize::get);
        return benchmark
            .time(runtime, &model, samples)?
            .iter()
            .try_for_each(|time| emit(&json!({"latency_ms": time})));
    }

    let metric = flags.metric.as_deref().or(config.metric()).unwrap_or("accuracy");
    let scorer = Scorer { flags: scoring, runtime, samples: samples.as_ref(), metric };
    let kept = scratch()?;
    let reference = match &flags.reference {
        Some(float) if !float.is_dir() => {
            scorer.keep_outputs(&Model::open(float)?, kept.path()).map(|_| Some(kept.path()))?
        }
        folder => folder.as_deref(),
    };
    let metrics = scorer.score(&model, reference, flags.save_outputs.as_deref())?;
    let has_score = ["accuracy", "cosine"].iter().any(|name| metrics.contains_key(*name));
    if !has_score && scoring.command.is_empty() && flags.save_outputs.is_none() {
        let data = scoring.data.clone().unwrap_or_default();
        let cure = "add a tensor \"label\", or give the float model as --reference, or a command after --";
        return Err(Failure::bad_input(format!(
            "{}: there are no labels to score against; {cure}",
            data.display()
        )));
    }
    emit(&metrics)
}
