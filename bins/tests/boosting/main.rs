//! The boosting tools as users run them: real binaries, in scratch folders.

mod bad_input;
mod calibrating;
mod columns;
#[path = "../common/scratch.rs"]
mod common;
mod dates;
mod drawn;
mod fitting;
mod formats;
mod headerless;
mod inspecting;
mod launching;
mod losses;
mod predicting;
#[cfg(feature = "mpi")]
mod ranks;
mod scratch;
#[cfg(feature = "mpi")]
mod shared_tables;
#[path = "../common/shell.rs"]
mod shell;
mod stopping;
mod streaming;
mod tables;
