//! What the tools of one job share.
//!
//! Every tool links this library, so it must not name MPI. The linker leaves out what a tool does not call.

pub mod boosting;
pub mod forecasting;
#[cfg(not(slim))]
pub mod quantising;
pub mod search;
pub mod tensors;
#[cfg(not(slim))]
pub mod translation;
