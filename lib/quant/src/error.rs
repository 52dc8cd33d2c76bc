//! What can go wrong with a model, its samples, the settings or the runtime.

use std::io;
use std::path::{Path, PathBuf};

use muster_tensor::Dtype;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message names the place, and the cure unless that depends on the caller.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: Problem },
    #[error("{}: cannot write it: {error}; check its folder and the free space", path.display())]
    Write { path: PathBuf, error: io::Error },
    #[error("cannot make a temporary folder: {0}; set TMPDIR")]
    Scratch(io::Error),
    #[error(transparent)]
    Config(#[from] muster_formats::jsonc::Error),
    #[error(transparent)]
    Table(#[from] muster_table::Error),
    #[error("the parameter {name:?} is {value}; give {allowed}")]
    Parameter { name: String, value: String, allowed: &'static str },
    #[error("the parameter {name:?} is {value}; there is no such parameter; {advice}")]
    UnknownParameter { name: String, value: String, advice: String },
    #[error("the model has no layer {name:?}{}", suggestion(nearest))]
    UnknownLayer { name: String, nearest: Option<String> },
    #[error("{name:?} is no built-in metric, and no command gives it; {advice}")]
    UnknownMetric { name: String, advice: String },
    #[error("ignored.scope names {0:?}, which {1}")]
    IgnoredName(String, Mismatch),
    #[error("ignored.operations has the type {0:?}, which {1}")]
    IgnoredType(String, Mismatch),
    #[error("every layer is ignored; take some out of \"ignored\"")]
    AllIgnored,
    #[error("the model takes batches of {size}, and the most is {most}; export it with a smaller batch")]
    LargeBatch { size: usize, most: usize },
    #[error("the reference's output {0:?} is not finite; check how the samples were scaled")]
    ReferenceNotFinite(String),
    #[error(
        "cannot load ONNX Runtime ({reason}); run scripts/setup, or `pip install --no-deps --target FOLDER onnxruntime` \
         and set ORT_DYLIB_PATH to that folder"
    )]
    NoRuntime { reason: String },
    #[error("cannot turn ONNX Runtime's telemetry off while threads run; set ORT_DISABLE_TELEMETRY=1")]
    Telemetry,
}

/// What is wrong with one file. A `reason` is ONNX Runtime's own text.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Problem {
    #[error("{0}; check the path")]
    Unreadable(#[from] io::Error),

    // A model.
    #[error("this folder has no model.onnx or onnx/model.onnx; name the model's file")]
    NoModelFile,
    #[error("an ONNX file holds at most 2 GiB; export it with external weights")]
    TooLarge,
    #[error("this is no ONNX model, or it is cut short ({0}); export or copy it again")]
    NotOnnx(&'static str),
    #[error("its weights {0:?} lie outside its folder; save them beside the model")]
    WeightsOutside(String),
    #[error("its weights {location:?}: {error}; copy them along with the model")]
    WeightsMissing { location: String, error: io::Error },
    #[error("its weights {location:?} end before {tensor:?} does; copy them again")]
    WeightsCutShort { location: String, tensor: String },
    #[error("the weights of {0:?} are not all finite; export it again")]
    WeightsNotFinite(String),
    #[error("it is already quantised (it has {0}); give the float model")]
    AlreadyQuantised(String),
    #[error("its nodes read each other in a circle; export it again")]
    Circle,
    #[error("it has no Conv, MatMul or Gemm with constant float32 weights, so there is nothing to quantise")]
    NoLayer,
    #[error("its operator set {from} cannot be raised to {to}: {obstacle}; export it with a later one")]
    CannotRaise { from: i64, to: i64, obstacle: String },
    #[error("it has operator set {from}, and fails when it is prepared for int8 in {to}: {problem}")]
    FailsWhenPrepared { from: i64, to: i64, problem: Box<Problem> },
    #[error(
        "it has operator set {from}, and its tensor {tensor:?} changes when it is prepared for int8; export it with a later one"
    )]
    ChangesWhenPrepared { from: i64, tensor: String },
    #[error("ONNX Runtime cannot load it: {reason}; export it again")]
    CannotLoad { reason: String },
    #[error(
        "ONNX Runtime does not run it as written with any layer in int8; try another version of the runtime"
    )]
    NoSoundKernel,
    #[error("no layer gets finite values from these samples; check how they were scaled")]
    NoFiniteLayer,
    #[error("it has no input; export it with one")]
    NoInput,
    #[error("its input {name:?} is {kind}, which no tensor file holds")]
    InputType { name: String, kind: String },
    #[error("its output {0:?} does not start with the samples' axis")]
    NoSampleAxis(String),
    #[error("its output {0:?} is not finite; check how the samples were scaled")]
    OutputNotFinite(String),
    #[error("it has no float output {name:?}; {advice}")]
    UnknownOutput { name: String, advice: String },
    #[error("it has no float output to score")]
    NoFloatOutput,
    #[error(
        "it gives the same output for every sample, so no loss could be seen; check how the samples were scaled"
    )]
    ConstantOutput,
    #[error("the statistics are of another model")]
    OtherStatistics,

    // Samples.
    #[error(transparent)]
    Tensors(#[from] muster_tensor::Error),
    #[error("this folder has no .safetensors, .npy or .npz file, and no picture; check the path")]
    NoTensorFile,
    #[error("it holds no sample; add some")]
    NoSample,
    #[error("{first} and {other}; give every tensor the same samples along its first axis")]
    Uneven { first: String, other: String },
    #[error("there is no tensor for the model's input {input:?}; {advice}")]
    NoTensor { input: String, advice: String },
    #[error(
        "{name:?} has the shape {shape:?}, but the model takes [{wanted}]; save it so, with the samples along the first axis"
    )]
    Shape { name: String, shape: Vec<usize>, wanted: String },
    #[error("{name:?} has values that do not fit the model's type {dtype}; save it in that type")]
    Type { name: String, dtype: Dtype },
    #[error("{0:?} holds NaN; remove or mend those samples")]
    NotANumber(String),
    #[error("{} fails on these samples: {reason}; check their shapes and values", model.display())]
    RunFailed { model: PathBuf, reason: String },
    #[error("only some files of its folder have \"label\"; give it to all or none")]
    SomeLabelled,
    #[error("a label is {0}; remove or mend those samples")]
    LabelNotFinite(f32),
    #[error("a sample's label has the shape {label:?} and its scores {scores:?}, so it names no class")]
    LabelShape { label: Vec<usize>, scores: Vec<usize> },
    #[error("the label {label} is none of the model's {classes} classes; count them from 0")]
    UnknownClass { label: f32, classes: usize },
    #[error("the output {0:?} changes its shape between these samples; give each its own file")]
    ShapeVaries(String),
    #[error("another file of samples has the same stem; rename or remove one")]
    SameStem,
    #[error("it lacks the output {0:?} for just these samples; save the reference's again")]
    StaleReference(String),
    #[error("it has no two different samples, so none can be held out; add more")]
    AllEqual,
    #[error("all of its samples are held out to judge the result; give others")]
    AllHeldOut,
    #[error("the search sees all of these samples too")]
    AllSearched,
    #[error("it gives no {0}")]
    NoMetric(String),

    // Sentences.
    #[error("there is no tokenizer.json beside the model to read it with")]
    NoTokenizer,
    #[error("it does not serve as a tokenizer ({0}); give the model's tokenizer.json")]
    Tokenizer(String),
    #[error("sentences give nothing for its input {0:?}; export it without that, or give tensor files")]
    NoTextInput(String),
    #[error("any of its columns {0:.20?} might hold the sentences")]
    NoTextColumn(Vec<String>),
    #[error(
        "the label {label:?} is no number, and no class in the model's config.json{}",
        suggestion(nearest)
    )]
    UnknownLabel { label: String, nearest: Option<String> },

    // Pictures.
    #[error("pictures need a model with one input, of four axes and 1 or 3 channels; give tensor files")]
    NoPictureInput,
    #[error("no preprocessor_config.json gives a usable {0} for its pictures")]
    NoPreprocessing(&'static str),
    #[error(
        "pictures of {sides:?} cannot be cut from ones of {resized:?}; resize them to no less, and to at most {most}"
    )]
    PictureSize { sides: [u32; 2], resized: [u32; 2], most: u32 },
    #[error("this picture cannot be read ({0}); remove or replace it")]
    Picture(String),
    #[error("this picture lies beside the folders of the classes; move it into one")]
    PictureWithoutClass,
    #[error(
        "this is no class in the model's config.json, which has {classes} for {folders} folders; name each folder after its class or that class's number"
    )]
    UnknownFolder { classes: usize, folders: usize },
    #[error("it has {count} pictures, and the most of this size is {most}; give a folder with some of them")]
    TooManyPictures { count: usize, most: usize },

    // Statistics.
    #[error("these are no statistics of a calibration; check the path")]
    NotStatistics,
    #[error("these statistics are damaged or cut short; copy them or calibrate again")]
    Damaged,
    #[error("a later Muster wrote these statistics, in version {0}; upgrade, or calibrate again")]
    Newer(u32),

    // A config.
    #[error("compression has the unknown key {key:?}; did you mean {nearest:?}?")]
    UnknownKey { key: String, nearest: &'static str },
    #[error(
        "{0:?} comes from the model when quantising; remove it, and steer with tuning_scope and accuracy_loss"
    )]
    ComesFromModel(&'static str),
    #[error("{key} is out of range with {value}; give up to {most}")]
    TooMany { key: &'static str, value: usize, most: usize },
    #[error("outlier_prob_choices is out of range with {0:?}; list shares from 0 to below 0.5")]
    OutlierProbs(Vec<f64>),
}

/// Why an entry of a config's `ignored` means no node.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Mismatch {
    #[error("is no layer of the model{}", suggestion(nearest))]
    Name { nearest: Option<String> },
    #[error("is part of a layer or a constant when quantised; remove it, or name that layer")]
    Folded,
    #[error("matches no node of the model; remove it, or {advice}")]
    Type { advice: String },
    #[error("matches no node with its attributes ({node:?} has {found:.200}); mend or remove it")]
    Attributes { node: String, found: String },
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}

impl Problem {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error::File { path: path.to_owned(), problem: self }
    }
}

impl Error {
    pub(crate) fn in_file<P: Into<Problem>>(path: &Path) -> impl Fn(P) -> Self {
        move |problem| problem.into().at(path)
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Write { path: path.to_owned(), error }
    }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Write { .. } | Self::Scratch(_))
    }
}
