//! Post-training int8 quantisation of ONNX models, and their evaluation with ONNX Runtime.
//!
//! A float model is calibrated once. Each trial then rewrites it from those statistics alone, without the runtime,
//! into standard QuantizeLinear and DequantizeLinear pairs that the runtime fuses into integer kernels.

pub mod calibration;
mod error;
pub mod evaluation;
pub mod ignored;
mod metrics;
mod network;
pub mod onnx;
pub mod report;
mod rewrite;
pub mod runtime;
pub mod samples;
pub mod settings;
pub mod space;
pub mod timing;

pub use error::{Error, Result};
pub use rewrite::{Quantised, Quantiser};
