//! Transformer translation, with Marian's model, flags and files.

pub mod text;
