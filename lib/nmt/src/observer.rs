//! How a [`Trainer`](crate::Trainer) or a [`Translator`](crate::Translator) tells its caller what happens.

use std::path::Path;

use serde::Serialize;

use crate::{Architecture, Change, Defect, Error, Note};

/// Follows a run. `()` is the observer that wants to know nothing. With several ranks, each has its own.
pub trait Observer {
    /// Something has happened. An error ends the run.
    fn event(&self, _event: Event<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// Something is worth knowing.
    fn note(&self, _note: Note) {}

    /// Asked before each update. If any rank says yes, all save and stop.
    fn wants_stop(&self) -> bool {
        false
    }

    /// Training would start from the weights in `file`, and so with the architecture `found`. An error refuses them.
    fn check_architecture(&self, file: &Path, _found: &Architecture, is_expected: bool) -> Result<(), Error> {
        if is_expected { Ok(()) } else { Err(Defect::Changed(Change::Architecture).at(file)) }
    }
}

impl Observer for () {}

/// A step of a run.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Event<'a> {
    /// No output is an input, so the caller may start to write its own.
    FilesChecked,
    /// All that can be checked of the input beforehand has passed.
    InputChecked,
    /// Training begins.
    Started(&'a Summary),
    /// It goes on from a checkpoint.
    Resumed(Position),
    /// It is time to show progress. The loss is per label, since the last such event.
    Updated { at: Position, loss: Option<f64>, learn_rate: f64, gradient_norm: f64, speed: Option<Speed> },
    /// The translations of the validation set, if their file is `-`.
    Translated(&'a str),
    /// The model was validated. `stalled` is what counts towards stopping early.
    Validated { at: Position, scores: &'a [Score], tokeniser: Option<&'static str>, stalled: u64 },
    /// Training has ended, and is saved.
    Finished { at: Position, loss: Option<f64>, scores: &'a [Score], speed: Option<Speed> },
    /// A translator has written the answers to so many lines.
    Answered(u64),
}

/// What a training is of, and where it runs.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Summary {
    pub parameters: usize,
    pub pairs: u64,
    pub epoch_labels: u64,
    /// Only an index of an earlier release leaves out pairs for their encoding.
    pub skipped_invalid: u64,
    pub skipped_empty: u64,
    pub skipped_overlong: u64,
    pub skipped_malformed: u64,
    pub cropped: u64,
    pub seed: u64,
    pub ranks: usize,
    pub threads: usize,
    pub simd: &'static str,
    /// What the threads of all ranks could reach, unless GPUs compute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_gflops: Option<f64>,
    /// Otherwise, the names of this rank's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bleu_tokenizer: Option<&'static str>,
}

/// How far training is, counted from its first run.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Position {
    pub update: u64,
    pub epoch: u64,
    pub labels: u64,
}

/// How fast training goes over all ranks, without validating and saving.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Speed {
    pub batch_labels: u64,
    pub labels_per_second: u64,
    /// The share of its time in which this rank only waited for others.
    pub communication_share: f64,
    pub gflops: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_share: Option<f64>,
}

/// What one metric has shown.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Score {
    pub metric: &'static str,
    pub last: f64,
    pub best: f64,
    /// Whether this validation has found the best.
    pub is_best: bool,
    /// The validations since it last improved.
    pub stalled: u64,
}
