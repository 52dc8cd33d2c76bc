//! Transformer translation, with Marian's model, flags and files.

pub mod backend;
pub mod corpus;
pub mod decode;
mod error;
pub mod gpu;
pub mod kernels;
pub mod metrics;
pub mod model;
pub mod options;
pub mod opus;
pub mod text;
pub mod train;
pub mod vocab;
mod vocabularies;

pub use error::Error;
pub use vocabularies::{Sentence, Vocabularies};
