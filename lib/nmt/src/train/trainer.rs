//! All that decides a training, as plain data.

use std::path::PathBuf;

use muster_collective::{Collective, Solo};
use muster_gpu::Ring;

use super::{Learning, Metric, Optimiser, Period, Script, StallRule};
use crate::corpus::check_length;
use crate::metrics::Tokeniser;
use crate::{Architecture, Corpus, Error, FileSet, Hardware, Search, Share, VocabularyFiles};

/// What to train, and how. It goes on from the checkpoint beside `model`, or else from the weights in `model`, or else
/// from `pretrained`, or else from `seed`.
#[derive(Clone, Debug)]
pub struct Trainer {
    /// What it learns from.
    pub corpus: Corpus,
    /// One that is missing is made from the corpus, unless there are weights already.
    pub vocabularies: VocabularyFiles,
    /// The `.safetensors` or `.npz` to write. All other files of the run lie beside it.
    pub model: PathBuf,
    /// `None` takes that of the weights to start from.
    pub architecture: Option<Architecture>,
    /// Of weights, order and dropout. `None` takes the clock's, or the checkpoint's.
    pub seed: Option<u64>,
    /// A model to take the architecture and the first weights from.
    pub pretrained: Option<PathBuf>,
    /// Whether that may have been trained with other vocabularies of the same sizes.
    pub accepts_other_vocabularies: bool,
    /// Whether a checkpoint of another corpus goes on with a new epoch, or else is refused.
    pub accepts_other_corpus: bool,
    /// Starts afresh in spite of a checkpoint, unless a run with the same key wrote it and was stopped.
    pub restart: Option<Restart>,
    /// What an update does.
    pub learning: Learning,
    /// When things happen.
    pub schedule: Schedule,
    /// What is measured.
    pub validation: Validation,
    /// YAML for the end of `MODEL.decoder.yml`, which otherwise only names files.
    pub decoder_config: String,
    /// Those of the caller, which must not clash with the run's.
    pub other_files: FileSet,
}

impl Trainer {
    /// Refuses settings that cannot work together, or on this `hardware`.
    pub(super) fn check(&self, hardware: &Hardware) -> Result<(), Error> {
        let Learning { optimiser, rate, recipe, .. } = self.learning;
        hardware.check()?;
        check_length(self.corpus.max_length)?;
        let needs_end = rate.final_decay > 0.0 || recipe.picks_rate || recipe.picks_warm_up;
        if needs_end && self.schedule.limits.iter().all(|limit| limit.length == 0) {
            return Err(Error::NoEnd);
        }
        match (optimiser, hardware) {
            (_, Hardware::Cpu(cpu)) if cpu.quantises => Err(Error::Int8InTraining),
            (Optimiser::Muon { .. }, Hardware::Gpus(_)) => Err(Error::MuonOnGpu),
            _ => Ok(()),
        }
    }
}

/// What tells one fresh start from another.
#[derive(Clone, Copy, Debug)]
pub struct Restart {
    /// Such as a hash of the settings.
    pub key: u64,
    /// The same, as a checkpoint of version 1 would hold it.
    pub key_in_version_1: u64,
}

/// When things happen.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Training ends with the first of these.
    pub limits: Vec<Period>,
    /// Progress is reported this often.
    pub display: Period,
    /// And for so many first updates.
    pub displays_first: u64,
    /// The checkpoint and the model are written this often.
    pub save: Period,
    /// Whether a numbered copy of the model is kept each time.
    pub keeps_copies: bool,
    /// The model is validated this often.
    pub validate: Period,
}

/// What is measured on which pairs, and when that stops training.
#[derive(Clone, Debug)]
pub struct Validation {
    /// As a corpus's. With none, nothing is validated.
    pub files: Vec<PathBuf>,
    /// Longer sentences are cut to this.
    pub max_length: Option<usize>,
    /// What is measured.
    pub metrics: Vec<Metric>,
    /// What BLEU counts. `None` goes by the references' script.
    pub tokeniser: Option<Tokeniser>,
    /// How translations are found.
    pub search: Search,
    /// Where they are written. `{U}`, `{E}` and `{T}` stand for the update, the epoch and the labels.
    pub output: Option<PathBuf>,
    /// What gives the scripted metrics.
    pub script: Script,
    /// Whether each metric's best model is kept.
    pub keeps_best: bool,
    /// Training stops after so many validations in a row without a better value; 0 is never.
    pub patience: u64,
    /// Which metrics must stall for that.
    pub rule: StallRule,
    /// How much better a value must be, for each metric. The last serves for the rest.
    pub margins: Vec<f64>,
    /// Whether a resumed run forgets how long the metrics have stalled.
    pub forgets_stalls: bool,
    /// Whether it forgets their best values too.
    pub forgets_all: bool,
}

/// One process's part in a training. By default it is alone, on the CPU. Only a thread outside rayon's pool can
/// talk to other ranks while the pool computes.
pub struct Rank<'a> {
    /// The way to the others. Rank 0 writes the files.
    pub collective: &'a dyn Collective,
    /// Its part of each batch.
    pub share: Share,
    /// What it computes on.
    pub hardware: Hardware,
    /// With this, NCCL sums the gradients of GPUs.
    pub ring: Option<Ring>,
}

impl Default for Rank<'_> {
    fn default() -> Self {
        Self { collective: &Solo, share: Share::WHOLE, hardware: Hardware::default(), ring: None }
    }
}
