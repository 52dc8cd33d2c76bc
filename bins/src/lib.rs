//! What the tools share: exit codes, messages and output.
//!
//! Every tool links this library, so it must not name MPI. The linker leaves out what a tool does not call.

pub mod boosting;
pub mod destination;
pub mod devices;
pub mod exit;
pub mod output;
pub mod quantising;
pub mod search;
pub mod tensors;
pub mod threads;
pub mod translation;
pub mod usage;
