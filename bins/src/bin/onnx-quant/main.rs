//! `onnx-quant`: calibrates an ONNX model, prints its search space, and writes int8 models.

mod calibrate;
mod choose;
mod files;
mod finalists;
mod samples;
mod space;
mod store;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use muster::quantising::with_cure;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish};
use muster_formats::jsonc;
use muster_formats::jsonl::Object;
use muster_quant::{Harm, Model, Quantised, Settings, Statistics};
use muster_search::pot::SIZE;
use serde_json::{Value, json};

use crate::files::{Source, check_output, save};

/// Quantises an ONNX model to int8. The script `quantize` runs these steps and the search with one line.
#[derive(Debug, Parser)]
#[command(name = "onnx-quant", version)]
#[command(
    after_help = "Example:\n  onnx-quant calibrate --model net.onnx --calibration calib.safetensors --out net.stats\n  \
                        onnx-quant write --model net.onnx --statistics net.stats --out int8.onnx"
)]
struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Write sentences or pictures as tensor files, so that they are prepared only once
    #[command(
        after_help = "Example:\n  onnx-quant samples --model minilm/ --data sentences.txt --out tensors"
    )]
    Samples(samples::Flags),
    /// Gather the statistics that all trials use, and rank the layers by sensitivity
    #[command(
        after_help = "Example:\n  onnx-quant calibrate --model net.onnx --calibration calib.safetensors --out net.stats"
    )]
    Calibrate(calibrate::Flags),
    /// Print the layers, first those that gain most from staying in float
    #[command(after_help = "Example:\n  onnx-quant layers --statistics net.stats | head -n 5")]
    Layers {
        /// What `calibrate` wrote
        #[arg(long, value_name = "FILE")]
        statistics: PathBuf,

        /// Rank them as a search does that keeps this metric
        #[arg(long, value_name = "NAME", default_value = "fidelity")]
        metric: String,
    },
    /// Print a study's config: the model's search space, its baselines and its presets
    #[command(
        after_help = "Example:\n  onnx-quant space --model net.onnx --statistics net.stats > study.json"
    )]
    Space(space::Flags),
    /// Write the model of a trial's parameters
    #[command(
        after_help = "Example:\n  onnx-quant write --model net.onnx --statistics net.stats --params {params} --out {dir}/model.onnx"
    )]
    Write(WriteFlags),
    /// Check a study's finalists on this machine, and write the fastest accurate one, and judge it on held-out samples
    #[command(
        after_help = "Example:\n  onnx-quant choose --model net.onnx --statistics net.stats --data eval.safetensors --out int8.onnx"
    )]
    Choose(choose::Flags),
}

#[derive(Args, Debug)]
struct WriteFlags {
    #[command(flatten)]
    source: Source,

    /// A JSON object, or a file with one or with a trial line; - is standard input [default: everything in int8]
    #[arg(long, value_name = "JSON|FILE")]
    params: Option<PathBuf>,

    /// Where the model goes
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Put the weights in FILE.data, as is done anyway from 2 GiB on
    #[arg(long)]
    external_weights: bool,
}

fn main() -> ExitCode {
    if muster_process::keeper::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    finish(run(muster_cli::usage::parse()).map(|()| Exit::Done))
}

fn run(flags: Flags) -> Result<(), Failure> {
    match flags.command {
        Command::Calibrate(flags) => calibrate::run(&flags),
        Command::Samples(flags) => samples::run(&flags),
        Command::Layers { statistics, metric } => {
            Statistics::open(statistics)?.ranked(Harm::suiting(&metric)).into_iter().try_for_each(emit)
        }
        Command::Space(flags) => space::run(&flags),
        Command::Write(flags) => write(&flags),
        Command::Choose(flags) => choose::run(&flags),
    }
}

fn read_params(given: &Path) -> Result<Object, Failure> {
    let mut params: Object = match given.to_str() {
        Some(text) if text.trim_start().starts_with('{') && !given.exists() => {
            jsonc::parse(Path::new("--params"), text)
        }
        _ => jsonc::read_text(given).and_then(|text| jsonc::parse(given, &text)),
    }
    .map_err(Failure::bad_input)?;
    Ok(if let Some(Value::Object(inner)) = params.get_mut("params") { std::mem::take(inner) } else { params })
}

fn write(flags: &WriteFlags) -> Result<(), Failure> {
    let params = flags.params.as_deref().map(read_params).transpose()?;
    let settings = Settings::from_params(&params.unwrap_or_default())?;
    let model = Model::open(&flags.source.model)?;
    let inputs =
        Vec::from_iter(model.paths().chain([&*flags.source.statistics]).chain(flags.params.as_deref()));
    check_output(&flags.out, &inputs)?;
    let made = flags.source.quantiser(&model)?.quantise(&settings);
    let Quantised { model, int8_layers, float_layers } = &made.map_err(with_cure)?;
    let size = save(model, &flags.out, flags.external_weights, &inputs)?;
    let path = flags.out.to_string_lossy();
    emit(
        &json!({"model": path, SIZE: size, "int8_layers": int8_layers, "float_layers": float_layers, "portable": model.is_portable()}),
    )
}
