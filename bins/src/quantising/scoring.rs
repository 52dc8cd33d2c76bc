//! A model's metrics: our own, and those of the user's command.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use muster_formats::jsonl::Object;
use muster_process::Signal;
use muster_process::capture::Lines;
use muster_process::job::{self, Job, Overseer};
use muster_process::score::metrics_in;
use muster_quant::evaluation::{Evaluation, keep_samples};
use muster_quant::onnx::Model;
use muster_quant::report::Report;
use muster_quant::runtime::Runtime;
use muster_quant::samples::{LARGEST_BATCH, Samples};
use muster_search::pot::QUANTIZATION_RATIO;
use tempfile::TempDir;

use super::config::QuantConfig;
use super::{MOST_THREADS, count_up_to};
use crate::search::command::{check_started, common_variables};
use muster_cli::exit::{Exit, Failure};

/// The metric of a model's files.
pub const SIZE: &str = "size_bytes";
/// The metric that counts the samples that were kept from a trial.
pub const HELD_OUT: &str = "held_out";
const MODEL: &str = "{model}";
const OUTPUTS: &str = "{outputs}";
const DATA: &str = "{data}";

/// How a model is scored.
#[derive(Args, Debug)]
pub struct ScoreFlags {
    /// A tensor file or a folder of them: a tensor for each input, with samples along the first axis, and `label`
    #[arg(long, value_name = "FILE|DIR")]
    pub data: Option<PathBuf>,

    /// Use only this many samples, spread evenly [default: the config's eval_subset_size, all]
    #[arg(long, value_name = "N")]
    pub samples: Option<NonZeroUsize>,

    /// `accuracy` counts a label among this many best scores
    #[arg(long, value_name = "K", default_value = "1")]
    pub top_k: NonZeroUsize,

    /// The output that is scored [default: the first of floats]
    #[arg(long, value_name = "NAME")]
    pub output: Option<String>,

    /// Samples a run, for a model that does not fix that [default: 16 if the model names its batch axis, else 1]
    #[arg(long, value_name = "N", value_parser = count_up_to::<LARGEST_BATCH>)]
    pub batch_size: Option<NonZeroUsize>,

    /// The runtime's threads [default: the cores; for timing, first the config's nthreads]
    #[arg(long, value_name = "N", value_parser = count_up_to::<MOST_THREADS>)]
    pub threads: Option<NonZeroUsize>,

    /// Your own metric, whose last line is a number or a JSON object. In it {model} is the model's file, {data} a
    /// folder with the samples to score, and {outputs} one with the model's outputs for each of those files
    #[arg(value_name = "CMD", last = true)]
    pub command: Vec<OsString>,
}

impl ScoreFlags {
    /// The most samples that are scored.
    pub fn limit(&self, config: &QuantConfig) -> usize {
        self.samples.or(config.evaluation_samples()).map_or(usize::MAX, NonZeroUsize::get)
    }

    fn command_has(&self, placeholder: &str) -> bool {
        self.command.iter().any(|word| word.to_string_lossy().contains(placeholder))
    }

    /// Whether the samples that are scored are those that it is given. A command may have its own.
    pub fn can_hold_out(&self) -> bool {
        self.command.is_empty() || self.command_has(DATA)
    }
}

/// A folder that is deleted when dropped.
pub fn scratch() -> Result<TempDir, Failure> {
    tempfile::tempdir()
        .map_err(|error| Failure::failed(format!("cannot make a temporary folder: {error}; set TMPDIR")))
}

/// Scores models on the same samples.
#[derive(Clone, Copy)]
pub struct Scorer<'a> {
    #[allow(missing_docs)]
    pub flags: &'a ScoreFlags,
    #[allow(missing_docs)]
    pub runtime: &'a Runtime,
    /// Only a command can do without.
    pub samples: Option<&'a Samples<'a>>,
    /// What a command's bare number is called.
    pub metric: &'a str,
}

impl Scorer<'_> {
    fn evaluation(&self) -> Evaluation<'_> {
        let batch_size = self.flags.batch_size.map(NonZeroUsize::get);
        Evaluation { output: self.flags.output.as_deref(), batch_size, ..Evaluation::default() }
    }

    fn given_samples(&self) -> Result<&Samples<'_>, Failure> {
        self.samples.ok_or_else(|| Failure::bad_input("there are no samples to run; give --data"))
    }

    fn run(&self, evaluation: &Evaluation<'_>, model: &Model) -> Result<Report, Failure> {
        let samples = self.given_samples()?;
        Ok(evaluation.run(&mut self.runtime.load(model)?, samples)?)
    }

    /// What our own metrics can tell of a float model.
    pub fn survey(&self, model: &Model) -> Result<Report, Failure> {
        let top_k = Some(self.flags.top_k.get());
        self.run(&Evaluation { top_k, is_own_reference: true, ..self.evaluation() }, model)
    }

    /// Writes a model's outputs to `folder`, where they can serve as a reference.
    pub fn keep_outputs(&self, model: &Model, folder: &Path) -> Result<(), Failure> {
        self.run(&Evaluation { keep_in: Some(folder), ..self.evaluation() }, model).map(drop)
    }

    /// All metrics of a model that was read from its file.
    pub fn score(
        &self,
        model: &Model,
        reference: Option<&Path>,
        keep_in: Option<&Path>,
    ) -> Result<Object, Failure> {
        let command = &self.flags.command;
        let scratch = (self.flags.command_has(OUTPUTS) && keep_in.is_none()).then(scratch).transpose()?;
        let keep_in = keep_in.or(scratch.as_ref().map(TempDir::path));
        // Labels that are meant for a command need not be classes.
        let top_k = command.is_empty().then_some(self.flags.top_k.get());
        let mut metrics = Object::new();
        if top_k.is_some() || reference.or(keep_in).is_some() {
            metrics =
                self.run(&Evaluation { top_k, reference, keep_in, ..self.evaluation() }, model)?.metrics;
        }
        metrics.insert(QUANTIZATION_RATIO.to_owned(), model.quantisation_ratio().into());
        metrics.insert(SIZE.to_owned(), model.size().into());
        if !command.is_empty() {
            metrics.extend(self.ask(model.path(), keep_in.unwrap_or(Path::new("")))?);
        }
        Ok(metrics)
    }

    fn ask(&self, model: &Path, outputs: &Path) -> Result<Object, Failure> {
        let data = self.flags.command_has(DATA).then(scratch).transpose()?;
        let data = data.as_ref().map_or(Path::new(""), TempDir::path);
        if self.flags.command_has(DATA) {
            keep_samples(self.given_samples()?, data)?;
        }
        let paths = [(MODEL, model), (OUTPUTS, outputs), (DATA, data)];
        let expand =
            |word: &OsString| word.to_str().map_or_else(|| word.clone(), |text| filled(text, &paths).into());
        let command = self.flags.command.iter().map(expand).collect();
        let job =
            Job { command, variables: common_variables(), grace: Duration::from_secs(2), ..Job::default() };
        let mut last = LastLine::default();
        let report = job
            .run(&mut last)
            .map_err(|error| Failure::failed(format!("cannot start a process: {error}")))?;
        check_started(&job, &self.flags.command, &report)?;
        last.stdout(b"\n");
        let metrics = metrics_in(&last.line, self.metric);
        match report.exit {
            job::Exit::Code(0) if !metrics.is_empty() => Ok(metrics),
            job::Exit::Code(0) => Err(Failure::failed(
                "the metric's command gave no score; end its output with a number or a JSON object",
            )),
            job::Exit::Code(code) if code == Exit::Interrupted as i32 => {
                Err(Failure::new(Exit::Interrupted, ""))
            }
            exit => Err(Failure::failed(format!("the metric's command failed: {exit}"))),
        }
    }
}

/// `text` with each placeholder's path in its place. A path is not searched for more of them.
fn filled(text: &str, paths: &[(&str, &Path)]) -> String {
    let Some(((placeholder, path), others)) = paths.split_first() else { return text.to_owned() };
    Vec::from_iter(text.split(placeholder).map(|part| filled(part, others))).join(&path.to_string_lossy())
}

#[derive(Default)]
struct LastLine {
    lines: Lines,
    line: String,
}

impl Overseer for LastLine {
    fn stdout(&mut self, bytes: &[u8]) {
        self.lines.feed(bytes, |line| {
            if !line.trim().is_empty() {
                line.clone_into(&mut self.line);
            }
        });
    }

    fn stderr(&mut self, bytes: &[u8]) {
        let _ = io::stderr().write_all(bytes);
    }

    fn wants_stop(&mut self) -> Option<Signal> {
        None
    }
}
