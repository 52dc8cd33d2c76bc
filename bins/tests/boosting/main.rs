//! The boosting tools as users run them: real binaries, in scratch folders.

mod bad_input;
#[path = "../common/scratch.rs"]
mod common;
mod fitting;
mod inspecting;
mod launching;
mod predicting;
#[cfg(feature = "mpi")]
mod ranks;
mod scratch;
#[path = "../common/shell.rs"]
mod shell;
mod stopping;
mod tables;
