//! The ONNX tools as users run them, with the real runtime, and checked by its makers' Python packages.
//!
//! Every module's name starts with `onnx`, by which `scripts/test` leaves them out where those cannot be installed.

mod bench;
mod onnx_bad_input;
mod onnx_graphs;
mod onnx_judging;
mod onnx_rewriting;
mod onnx_scoring;
mod onnx_searching;
#[path = "../common/scratch.rs"]
#[expect(dead_code, reason = "no trainer is started here")]
mod scratch;
#[path = "../common/server.rs"]
#[expect(dead_code, reason = "the server is only started")]
mod server;
#[path = "../common/shell.rs"]
mod shell;
