//! The ONNX tools as users run them, with the real runtime, and checked by its makers' Python packages.
//!
//! Every module's name starts with `onnx`, by which `scripts/test` leaves them out where those cannot be installed.

mod bench;
mod onnx_bad_input;
mod onnx_graphs;
mod onnx_judging;
mod onnx_reading;
mod onnx_rewriting;
mod onnx_scoring;
mod onnx_searching;
mod onnx_transformers;
