//! Quantises a trained ONNX model to int8, and scores it with ONNX Runtime.
//!
//! A float [`Model`] runs once on some [`Samples`], which gives its [`Statistics`]. From those alone a [`Quantiser`]
//! writes the model for any [`Settings`], in forms that a runtime turns into integer kernels.
//! An [`Evaluation`] tells what that has cost. The [`Runtime`] runs the models.
//!
//! ```
//! use muster_quant::{Evaluation, Model, Quantiser, Reference, Runtime, Samples, Settings, Statistics};
//! # std::env::set_current_dir("../../testdata/digits")?;
//! # if std::env::var_os("ORT_DYLIB_PATH").is_none_or(|path| path.is_empty()) {
//! #     // SAFETY: a doc test is a process of its own, with one thread so far.
//! #     unsafe { std::env::set_var("ORT_DYLIB_PATH", "../../.tools/onnxruntime") };
//! # }
//! let runtime = Runtime::start(None)?;
//! let float = Model::open("float.onnx")?;
//! let typical = Samples::open("calibration.safetensors")?; // Or `Samples::from_arrays`.
//! let statistics = Statistics::gather(&runtime, &float, &typical, |_done, _of| {})?;
//! let int8 = Quantiser::new(&float, statistics)?.quantise(&Settings::default())?.model;
//!
//! let evaluation = Evaluation { reference: Some(Reference::Model(&float)), ..Evaluation::default() };
//! let report = evaluation.run(&runtime, &int8, &Samples::open("test.safetensors")?)?;
//! assert_eq!(int8.quantisation_ratio(), 1.0);
//! assert!(report.get("accuracy") > Some(0.98) && report.get("agreement") > Some(0.99));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrays;
mod calibration;
mod error;
mod evaluation;
mod fusion;
mod metrics;
mod network;
mod onnx;
mod pot;
mod rewrite;
mod runtime;
mod samples;
mod settings;
mod statistics;
mod timing;

pub use arrays::float_array;
pub use error::{Error, Mismatch, Problem, Result};
pub use evaluation::{Evaluation, LIKENESS, PERPLEXITY, Reference, Report};
pub use muster_tensor::Array;
pub use onnx::Model;
pub use pot::PotConfig;
pub use rewrite::{Quantised, Quantiser};
pub use runtime::{MOST_THREADS, Runtime, scratch};
pub use samples::{Division, LARGEST_BATCH, Reading, Samples};
pub use settings::{Estimator, Granularity, Harm, INPUTS, Mode, Precision, Settings};
pub use statistics::{Sensitivity, Statistics};
pub use timing::Benchmark;
