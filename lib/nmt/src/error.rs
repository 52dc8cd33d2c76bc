//! Why training or translating cannot go on. Messages give the facts, and any cure that needs no setting's name.

use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::notes::Marked;

/// Why training or translating cannot go on.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the fields are")]
pub enum Error {
    #[error(transparent)]
    Gpu(#[from] muster_gpu::Error),
    #[error(transparent)]
    Vocabulary(#[from] crate::vocab::Error),
    /// One of Marian's options. `origin` is a flag, or a key with its file and line.
    #[error("{origin}: {fault}")]
    Option { origin: String, fault: String },
    #[error("the setting {name} is {value}, and must be {allowed}")]
    Setting { name: &'static str, value: String, allowed: &'static str },
    #[error("{path}: cannot read it: {error}; check the path and the file")]
    Read { path: PathBuf, error: io::Error },
    #[error("{path}: cannot write it: {error}")]
    Write { path: PathBuf, error: io::Error },
    #[error("cannot write to standard output: {0}")]
    StandardOutput(io::Error),
    #[error("{path}: {defect}")]
    File { path: PathBuf, defect: Defect },
    /// A checkpoint that cannot be read.
    #[error(transparent)]
    Checkpoint(Box<Error>),
    #[error(
        "{0:?} is no length of training; write whole updates, target labels or epochs, as in 500u, 10Ku, 2Mt or 3e"
    )]
    Period(String),
    #[error("no model's file describes the architecture; give one")]
    NoArchitecture,
    #[error("{0} would cut off </s> or <unk>; raise it")]
    SizeCutsSymbols(usize),
    #[error("the vocabularies have {} and {} words; give both sides one joint vocabulary", .0[0], .0[1])]
    TiesUnequalSizes([usize; 2]),
    #[error("{parameters} parameters need {} GiB to train, and this machine has {}; make the model smaller", needed >> 30, installed >> 30)]
    Memory { parameters: usize, needed: usize, installed: usize },
    #[error(
        "the learning rate follows the length of the run, which has no end; give one, such as 10e or 50Ku"
    )]
    NoEnd,
    #[error("int8 is only for translating")]
    Int8InTraining,
    #[error("Muon runs only on the CPU")]
    MuonOnGpu,
    #[error("the stages of a pipe would each take their own clock's seed; give one other than 0")]
    NoSeed,
    #[error(
        "the gradient is for {found}, but next is {next}; write it again, with the same options and folder at both ends of the pipe"
    )]
    StaleGradient { found: String, next: String },
    #[error("the {what} is not finite in update {update}; the last checkpoint is kept")]
    Diverged { what: &'static str, update: u64 },
    #[error("the model's numbers overflow on line {0}; use an earlier copy of it")]
    Overflow(u64),
    #[error("{script}: {error}")]
    ScriptNotStarted { script: PathBuf, error: io::Error },
    #[error(
        "{script}: it printed {printed:?} and ended with {status}; it must print a score for the file that it is given"
    )]
    NoScore { script: PathBuf, printed: String, status: ExitStatus },
}

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the fields are")]
pub enum Defect {
    // Models and checkpoints.
    #[error(transparent)]
    Tensors(Box<muster_tensor::Error>),
    #[error("this is neither a safetensors nor an .npz file; check the path")]
    NoTensors,
    #[error(
        "this folder holds neither exactly one .npz, nor a config.json with model.safetensors or pytorch_model.bin; name the model's file"
    )]
    NoSoleModel,
    #[error("the extension picks a model's format; end it in .safetensors or .npz")]
    Extension,
    #[error(
        "it does not match its checksum; copy it again, or if you changed it on purpose remove its note {0:?}"
    )]
    Checksum(&'static str),
    #[error("a later Muster wrote this; upgrade to read it")]
    LaterVersion,
    #[error(
        "it has no embeddings called Wemb, so it is no Marian Transformer; give a model of nmt-step or Marian"
    )]
    NoEmbeddings,
    #[error("its tensor {0:?} belongs to a feature that Muster does not support; use Marian for this model")]
    UnknownTensor(String),
    #[error("the tensor {0:?} is missing; the file is damaged, or its architecture is not the one described")]
    MissingTensor(String),
    #[error(
        "the tensor {name:?} of shape {expected:?} has the shape {found:?}; the file is damaged, or its architecture is not the one described"
    )]
    Shape { name: String, expected: Vec<usize>, found: Vec<usize> },
    #[error("the tensor {name:?} is {dtype}; use the model from before it was quantised")]
    Quantised { name: String, dtype: muster_tensor::Dtype },
    #[error("the tensor {0:?} is not finite, so its training diverged; use an earlier file")]
    NotFinite(String),
    #[error(
        "its table {0:?} has position vectors of its own; Muster computes only those of Marian and of transformers"
    )]
    OwnPositions(String),
    #[error("{0}; correct it, or copy it again")]
    Json(serde_json::Error),
    #[error("its {key} is {value}, and Muster supports only {supported}")]
    Unsupported { key: &'static str, value: String, supported: &'static str },
    #[error(
        "its {0} changes the search in a way that Muster does not support; take that out of a copy of the folder"
    )]
    OwnSearch(String),
    #[error("these are weights of transformers, and training would replace them with a file of another form")]
    OfTransformers,
    #[error("it has {words} target words, and the first model {first}; an ensemble needs one vocabulary")]
    UnlikeEnsemble { words: usize, first: usize },
    #[error("{form} cannot hold {what}; {cure}")]
    Unholdable { form: &'static str, what: String, cure: &'static str },
    #[error("it is no part of an earlier export, and would be replaced")]
    NoExport,
    #[error("this is no checkpoint of nmt-step; move it away")]
    NoCheckpoint,
    #[error("it is damaged ({0}); copy it again")]
    DamagedRecord(serde_json::Error),
    #[error("{0} has changed since this was written")]
    Changed(Change),
    #[error("{0} has changed since this was written")]
    OtherCorpus(Change),
    #[error(
        "this gradient is of {found} labels, and the batch has {expected}; sum every rank's line with allreduce, and give both ends of the pipe the same options"
    )]
    PartialGradient { found: u64, expected: u64 },

    // Vocabularies. `words` are the model's on both sides.
    #[error("this vocabulary has {size} words, but {model} has {}", words[*side])]
    VocabularySize { size: usize, model: PathBuf, words: [usize; 2], side: usize },
    #[error("{vocabulary} is not the vocabulary that it was trained with")]
    OtherVocabulary { vocabulary: PathBuf },
    #[error("{model} was trained with another vocabulary")]
    NotPretrainedWith { model: PathBuf },
    #[error("it has more replacements than the limit of {0}; move it away, and run it yourself")]
    TooManyReplacements(usize),

    // Text.
    #[error(
        "it has {lines} lines, but {other} has {other_lines}; line N of one must translate line N of the other, so align them"
    )]
    Unaligned { lines: u64, other: PathBuf, other_lines: u64 },
    #[error("line {0} does not have exactly one tab; put one between source and target, or give two files")]
    NoTab(u64),
    #[error("most lines do not have exactly one tab; put one between source and target, or give two files")]
    NoTabs,
    #[error("none of its {lines} lines makes a pair to train on")]
    NoPairs { lines: u64, has_overlong: bool },
    #[error("{} of {pairs} pairs do not have exactly one tab, the first in line {}; put one between source and target, or give two files", lines.count, lines.first())]
    ManyMalformed { lines: Marked, pairs: u64 },
    #[error("{} of {pairs} pairs have more than {longest} tokens on a side, the first in line {}; split them into sentences", lines.count, lines.first())]
    ManyOverlong { lines: Marked, pairs: u64, longest: usize },
    #[error("{lines} longer than {longest} tokens or 1 MiB; split the text into sentences")]
    TooLong { lines: Marked, longest: usize },
    #[error("it is cut into pieces already, and {0} would cut it again; give the plain text")]
    CutAlready(PathBuf),
    #[error("{:.0}% of its {side} text is not in the vocabulary {vocabulary}, and would be read as <unk>; check its language, and that it is cut as the vocabulary's text was", 100.0 * share)]
    MostlyUnknown { share: f64, side: &'static str, vocabulary: PathBuf },
    #[error("{what} is not the same on ranks 0 and {rank}; give all the same")]
    OtherOnRank { what: Change, rank: usize },
    #[error("this is no whole corpus index; delete it")]
    NoIndex,
    #[error("this index of the corpus is damaged; delete it, and run the same command again")]
    DamagedIndex,
    #[error("it is empty; give some pairs to validate on")]
    NoValidationPairs,
    #[error("no reference has four tokens, so {0} would be 0 even for perfect translations")]
    TooShortForBleu(&'static str),

    // Outputs.
    #[error("cannot write it: {0}; check its folder")]
    Unwritable(io::Error),
    #[error("a model is a plain file")]
    NoPlainFile,
    #[error("another nmt-step is training this model; wait for it")]
    BeingTrained,
    #[error("another nmt-translate is writing it; wait for that")]
    BeingWritten,
    #[error("another nmt-export is writing it; wait for that")]
    BeingExported,
    #[error("writing it would replace the input {}", if input == Path::new("-") { "on standard input".into() } else { input.to_string_lossy() })]
    ReplacesInput { purpose: Purpose, input: PathBuf },
    #[error("writing its copies would replace the input {0}")]
    CopiesReplaceInput(PathBuf),
    #[error("it would be written both as {0:?} and as {1:?}")]
    WrittenTwice(Purpose, Purpose),
}

/// What differs from an earlier run, or from another rank.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the fields are")]
pub enum Change {
    #[error("the vocabulary {0}")]
    Vocabulary(PathBuf),
    #[error("the corpus {0}")]
    Text(PathBuf),
    #[error("the vocabulary's preprocess.sh")]
    Punctuation,
    #[error("the limit of a pair's length")]
    LengthLimit,
    #[error("the validation set")]
    ValidationSet,
    #[error("the architecture")]
    Architecture,
    #[error("{name}, which was {value:?},")]
    Option { name: &'static str, value: String },
    #[error("the seed, which was {0},")]
    Seed(u64),
    #[error("the shuffling")]
    Shuffling,
    #[error("the optimiser")]
    Optimiser,
    #[error("the model, its vocabulary, its precision or the search")]
    Translator,
    #[error("the normalising of the gradient")]
    Normalising,
}

/// What a file is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Purpose {
    Model,
    CorpusIndex,
    Vocabulary,
    ValidationOutput,
    Gradient,
    Answers,
    Export,
    Log,
    ValidationLog,
}

impl Defect {
    /// The error of the file at `path`.
    pub fn at(self, path: &Path) -> Error {
        Error::File { path: path.to_owned(), defect: self }
    }
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Read { path: path.to_owned(), error }
    }

    /// Makes errors of a failed writing of `path`.
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Write { path: path.to_owned(), error }
    }
}

/// Refuses the `value` of a setting unless it `is_allowed`.
pub fn require(
    is_allowed: bool,
    name: &'static str,
    value: impl Debug,
    allowed: &'static str,
) -> Result<(), Error> {
    if is_allowed { Ok(()) } else { Err(Error::Setting { name, value: format!("{value:?}"), allowed }) }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        match self {
            Self::Gpu(error) => error.is_bad_input(),
            Self::Write { .. } | Self::StandardOutput(_) | Self::Diverged { .. } | Self::Overflow(_) => false,
            Self::ScriptNotStarted { .. } | Self::NoScore { .. } => false,
            _ => true,
        }
    }
}
