//! `onnx-eval`: scores or times an ONNX model with ONNX Runtime.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use muster::quantising::scoring::{HELD_OUT, ScoreFlags, Scorer};
use muster_cli::destination::spare_inputs;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish};
use muster_formats::paths::identity;
use muster_quant::{Benchmark, Model, PERPLEXITY, Reference, Runtime, Samples};
use serde_json::json;

/// Runs an ONNX model on sentences, pictures or tensors, and prints one line of metrics.
///
/// Labels give accuracy and top5, or r2. A language model gives perplexity. A --reference gives fidelity, agreement, cosine and kl.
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

    /// Use only the samples that `quantize` searches with, or only the third that it holds out
    #[arg(long, requires = "data")]
    part: Option<Part>,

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

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Search,
    HeldOut,
}

fn main() -> ExitCode {
    if muster_process::keeper::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    finish(run(&muster_cli::usage::parse()).map(|()| Exit::Done))
}

fn run(flags: &Flags) -> Result<(), Failure> {
    let scoring = &flags.scoring;
    let config = scoring.config(flags.config.as_deref())?;
    let model = Model::open(&flags.model)?;
    let runtime = &Runtime::start(scoring.threads)?;
    if flags.kernels {
        return emit(&runtime.kernels(&model)?);
    }
    let mut samples = scoring.reading.open_any(scoring.data.as_ref(), &model)?;
    let mut held_out = None;
    if let Some((all, part)) = samples.as_mut().zip(flags.part) {
        let division = all.divide(None)?;
        (*all, held_out) = match part {
            Part::Search => (division.search, Some(division.held_out.count())),
            Part::HeldOut => (division.held_out, None),
        };
    }
    let samples = samples.map(|all| config.subset(&all));
    if let Some(samples) = samples.as_ref().filter(|_| flags.latency) {
        let batch_size = scoring.batch_size.unwrap_or(config.benchmark.batch_size);
        let latencies = Benchmark { batch_size, ..config.benchmark }.time(runtime, &model, samples)?;
        return latencies.iter().try_for_each(|time| emit(&json!({"latency_ms": time})));
    }

    let metric = flags.metric.as_deref().or(config.metric.as_deref()).unwrap_or("accuracy");
    let is_model = |path: &&Path| !path.is_dir() || Model::in_folder(path).is_some();
    let float = flags.reference.as_deref().filter(is_model).map(Model::open).transpose()?;
    if let Some((folder, samples)) = flags.save_outputs.as_deref().zip(samples.as_ref()) {
        let models = Vec::from_iter(model.paths().chain(float.iter().flat_map(Model::paths)));
        check_outputs(flags, folder, samples, &models)?;
    }
    let reference = float.as_ref().map(Reference::Model).or(flags.reference.as_deref().map(Reference::Kept));
    let scorer = Scorer { flags: scoring, runtime, samples: samples.as_ref(), reference, metric };
    let mut metrics = scorer.score(&model, flags.save_outputs.as_deref())?;
    let has_score = ["accuracy", "r2", "fidelity", PERPLEXITY].iter().any(|name| metrics.contains_key(*name));
    if !has_score && scoring.command.is_empty() && flags.save_outputs.is_none() {
        let data = scoring.data.clone().unwrap_or_default();
        let cure = "add a tensor \"label\", or give the float model as --reference, or a command after --";
        let problem = "there are no labels to score against";
        return Err(Failure::bad_input(format!("{}: {problem}; {cure}", data.display())));
    }
    metrics.extend(held_out.map(|count| (HELD_OUT.to_owned(), count.into())));
    emit(&metrics)
}

/// Refuses a `folder` in which outputs would replace an input, or be read as samples the next time.
fn check_outputs(flags: &Flags, folder: &Path, samples: &Samples, models: &[&Path]) -> Result<(), Failure> {
    let references = flags.reference.iter().flat_map(|kept| samples.paths_in(kept));
    let inputs =
        (models.iter().map(PathBuf::from).chain(samples.paths().map(PathBuf::from)).chain(references))
            .chain(flags.config.clone())
            .chain(flags.scoring.command.iter().map(PathBuf::from));
    // There may be thousands of files on either side.
    let inputs: HashMap<_, _> = inputs.filter_map(|input| Some((identity(&input)?, input))).collect();
    for output in samples.paths_in(folder) {
        spare_inputs("--save-outputs", &output, identity(&output).and_then(|same| inputs.get(&same)))?;
    }
    if folder
        .canonicalize()
        .is_ok_and(|place| flags.scoring.data.iter().flat_map(|data| data.canonicalize()).eq([place]))
    {
        let problem = "the outputs would lie among the samples; give --save-outputs another folder";
        return Err(Failure::bad_input(format!("{}: {problem}", folder.display())));
    }
    Ok(())
}
