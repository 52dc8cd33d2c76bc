//! The files of models, and the care that no output replaces an input.

pub mod marian;
mod model;
pub mod native;
mod positions;
mod set;
pub mod transformers;

pub use model::{Model, POSITIONS};
pub use positions::position_table;
pub use set::FileSet;
