//! Transformer translation, with Marian's model, flags and files.

pub mod metrics;
pub mod text;
pub mod vocab;
