//! `onnx-quant`: calibrates an ONNX model, prints its search space, and writes int8 models.

mod calibrate;
mod choose;
mod finalists;
mod metric;
mod space;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use muster::quantising::scoring::SIZE;
use muster::search::connect;
use muster::search::flags::Place;
use muster_cli::destination::spare_inputs;
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::{emit, note};
use muster_formats::atomic::folder_of;
use muster_formats::jsonc;
use muster_formats::jsonl::Object;
use muster_quant::Quantiser;
use muster_quant::calibration::Statistics;
use muster_quant::onnx::Model;
use muster_quant::settings::Settings;
use muster_study::SharedResult;
use serde_json::{Value, json};

/// How long a store that fails is tried again, so that finished work is not lost.
const PATIENCE: Duration = Duration::from_secs(600);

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
    },
    /// Print a study's config: the model's search space, its baselines and its presets
    #[command(
        after_help = "Example:\n  onnx-quant space --model net.onnx --statistics net.stats > study.json"
    )]
    Space(space::Flags),
    /// Write the QDQ model of a trial's parameters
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

/// A float model and its statistics.
#[derive(Args, Debug)]
struct Source {
    /// The float model
    #[arg(long, value_name = "FILE")]
    model: PathBuf,

    /// What `calibrate` wrote for it
    #[arg(long, value_name = "FILE")]
    statistics: PathBuf,
}

impl Source {
    fn open(&self) -> Result<(Model, Statistics), Failure> {
        Ok((Model::open(&self.model)?, Statistics::open(&self.statistics)?))
    }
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
    finish(match muster_cli::usage::parse::<Flags>().command {
        Command::Calibrate(flags) => calibrate::run(&flags).map(|()| Exit::Done),
        Command::Layers { statistics } => layers(&statistics).map(|()| Exit::Done),
        Command::Space(flags) => space::run(&flags).map(|()| Exit::Done),
        Command::Write(flags) => write(&flags).map(|()| Exit::Done),
        Command::Choose(flags) => choose::run(&flags),
    })
}

fn layers(statistics: &Path) -> Result<(), Failure> {
    Statistics::open(statistics)?.ranking.iter().try_for_each(emit)
}

fn read_params(given: &Path) -> Result<Object, Failure> {
    let mut params: Object = match given.to_str() {
        Some(text) if text.trim_start().starts_with('{') && !given.exists() => {
            jsonc::parse(Path::new("--params"), text)
        }
        Some("-") => jsonc::read_text(Path::new("/dev/stdin")).and_then(|text| jsonc::parse(given, &text)),
        _ => jsonc::read_text(given).and_then(|text| jsonc::parse(given, &text)),
    }
    .map_err(Failure::bad_input)?;
    Ok(if let Some(Value::Object(inner)) = params.get_mut("params") { std::mem::take(inner) } else { params })
}

fn write(flags: &WriteFlags) -> Result<(), Failure> {
    let settings =
        Settings::from_params(&flags.params.as_deref().map(read_params).transpose()?.unwrap_or_default())?;
    let (model, statistics) = flags.source.open()?;
    let inputs =
        Vec::from_iter(model.paths().chain([&*flags.source.statistics]).chain(flags.params.as_deref()));
    check_output(&flags.out, &inputs)?;
    let made = Quantiser::new(&model, &statistics)?.quantise(&settings)?;
    let size = save(&made.model, &flags.out, flags.external_weights, &inputs)?;
    emit(
        &json!({"model": flags.out.to_string_lossy(), SIZE: size, "int8_layers": made.int8_layers, "float_layers": made.float_layers}),
    )
}

/// Writes a model and returns its size, unless the file for its weights is one of the `inputs`.
fn save(model: &Model, path: &Path, wants_external_weights: bool, inputs: &[&Path]) -> Result<u64, Failure> {
    if !wants_external_weights && !model.needs_external_weights() {
        return Ok(model.save(path)?);
    }
    check_output(&Model::weights_path(path), inputs)?;
    Ok(model.save_with_external_weights(path)?)
}

/// Refuses, before any work is done, a path that cannot be written or that is one of the inputs.
fn check_output(path: &Path, inputs: &[&Path]) -> Result<(), Failure> {
    spare_inputs("--out", path, inputs)?;
    let problem = match tempfile::tempfile_in(folder_of(path)) {
        _ if path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file()) => {
            "it is no plain file".to_owned()
        }
        Err(error) => format!("cannot write in its folder: {}", error.kind()),
        Ok(_) => return Ok(()),
    };
    Err(Failure::bad_input(format!("{}: {problem}; give --out another path", path.display())))
}

/// The result under `key` in the store, which the first node to ask computes. `task` names that work.
fn shared(
    place: &Place,
    key: &str,
    task: &str,
    compute: impl FnOnce() -> Result<Vec<u8>, Failure>,
) -> Result<Vec<u8>, Failure> {
    let mut connection = connect(place.address(&place.load_config()?)?)?;
    // A store that is not there at the start is a mistake, and no outage.
    let has_begun = Arc::new(std::sync::OnceLock::new());
    let seen = has_begun.clone();
    connection.set_patience(Arc::new(move |error, lasted| {
        let goes_on = seen.get().is_some() && lasted < PATIENCE;
        if goes_on && lasted.is_zero() {
            note(format!("{error}. Trying again for up to {} s", PATIENCE.as_secs()));
        }
        goes_on
    }));
    let begin = || _ = has_begun.set(());
    let waits = || {
        begin();
        note(format!("waiting for the node that is {task}"));
    };
    SharedResult::new(&connection, key).get_or_compute(waits, || {
        begin();
        compute()
    })
}
