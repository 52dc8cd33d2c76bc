//! What the tools share: exit codes, messages and output.
//!
//! Every tool links this library, so it names neither MPI nor a store's client.

pub mod boosting;
pub mod exit;
pub mod output;
