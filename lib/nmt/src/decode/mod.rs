//! Translating and scoring ids. A sentence's result does not depend on the others in its batch.

mod beam;
mod decoder;
mod workers;

pub use beam::{Hypothesis, Search, WIDEST_BEAM};
pub use decoder::Decoder;
pub use workers::{Placed, upload};
