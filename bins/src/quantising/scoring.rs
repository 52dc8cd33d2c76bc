//! A model's metrics: our own, and those of the user's command.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use muster_cli::exit::Failure;
use muster_formats::jsonl::Object;
use muster_quant::{
    Evaluation, LARGEST_BATCH, MOST_THREADS, Model, PotConfig, Reference, Runtime, Samples, scratch,
};
use muster_search::pot::{QUANTIZATION_RATIO, SIZE};
use tempfile::TempDir;

use super::reading::ReadFlags;
use super::{command, count_up_to, load_config, with_cure};

/// The metric that counts the samples that were kept from a trial.
pub const HELD_OUT: &str = "held_out";
const MODEL: &str = "{model}";
const OUTPUTS: &str = "{outputs}";
const DATA: &str = "{data}";

/// How a model is scored.
#[derive(Args, Debug)]
pub struct ScoreFlags {
    /// Sentences, a folder of pictures, or tensor files with a tensor for each input, samples along the first axis, and `label`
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

    /// Samples a run, for a model that does not fix that [default: 16 if the model names its batch axis and is not dynamic, else 1]
    #[arg(long, value_name = "N", value_parser = count_up_to::<LARGEST_BATCH>)]
    pub batch_size: Option<NonZeroUsize>,

    /// The runtime's threads [default: the cores; for timing, first the config's nthreads]
    #[arg(long, value_name = "N", value_parser = count_up_to::<MOST_THREADS>)]
    pub threads: Option<NonZeroUsize>,

    /// How sentences and pictures are read.
    #[command(flatten)]
    pub reading: ReadFlags,

    /// Your own metric, whose last line is a number or a JSON object. In it {model} is the model's file, {data} a
    /// folder with the samples to score, and {outputs} one with the model's outputs for each of those files
    #[arg(value_name = "CMD", last = true)]
    pub command: Vec<OsString>,
}

impl ScoreFlags {
    /// A config, with these flags in place of its keys.
    pub fn config(&self, path: Option<&Path>) -> Result<PotConfig, Failure> {
        let mut config = load_config(path)?;
        config.eval_subset_size = self.samples.or(config.eval_subset_size);
        config.benchmark.threads = self.threads.unwrap_or(config.benchmark.threads);
        Ok(config)
    }

    /// How our own metrics are found.
    pub fn evaluation(&self) -> Evaluation<'_> {
        Evaluation {
            ignores_labels: !self.command.is_empty(),
            top_k: Some(self.top_k),
            output: self.output.as_deref(),
            batch_size: self.batch_size,
            ..Evaluation::default()
        }
    }

    fn command_has(&self, placeholder: &str) -> bool {
        self.command.iter().any(|word| word.to_string_lossy().contains(placeholder))
    }

    /// Whether the samples that are scored are those that it is given. A command may have its own.
    pub fn can_hold_out(&self) -> bool {
        self.command.is_empty() || self.command_has(DATA)
    }
}

/// Scores models on the same samples.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Scorer<'a> {
    pub flags: &'a ScoreFlags,
    pub runtime: &'a Runtime,
    /// Only a command can do without.
    pub samples: Option<&'a Samples>,
    pub reference: Option<Reference<'a>>,
    /// What a command's bare number is called.
    pub metric: &'a str,
}

impl Scorer<'_> {
    /// All metrics of a model that was read from its file.
    pub fn score(&self, model: &Model, keep_in: Option<&Path>) -> Result<Object, Failure> {
        let Self { flags, runtime, samples, reference, metric } = *self;
        let samples =
            || samples.ok_or_else(|| Failure::bad_input("there are no samples to run; give --data"));
        let outputs = (flags.command_has(OUTPUTS) && keep_in.is_none()).then(scratch).transpose()?;
        let keep_in = keep_in.or(outputs.as_ref().map(TempDir::path));
        let mut metrics = Object::new();
        if flags.command.is_empty() || reference.is_some() || keep_in.is_some() {
            let evaluation = Evaluation { reference, keep_in, ..flags.evaluation() };
            metrics = evaluation.run(runtime, model, samples()?).map_err(with_cure)?.metrics;
        }
        metrics.insert(QUANTIZATION_RATIO.to_owned(), model.quantisation_ratio().into());
        metrics.insert(SIZE.to_owned(), model.size_of_files().into());
        if !flags.command.is_empty() {
            let data = flags.command_has(DATA).then(scratch).transpose()?;
            let mut paths = vec![(MODEL, model.path())];
            paths.extend(keep_in.map(|folder| (OUTPUTS, folder)));
            if let Some(folder) = &data {
                samples()?.save_in(folder.path())?;
                paths.push((DATA, folder.path()));
            }
            metrics.extend(command::metrics(&flags.command, &paths, metric)?);
        }
        Ok(metrics)
    }
}
