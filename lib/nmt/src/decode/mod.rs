//! Translating and scoring ids. A sentence's result does not depend on the others in its batch.

mod beam;
mod decoder;
mod ensemble;
mod workers;

pub use beam::{BeamRule, Hypothesis, MOST_STEPS, Search, WIDEST_BEAM};
pub use decoder::Decoder;
pub use ensemble::Member;
pub use workers::{Placed, upload};
