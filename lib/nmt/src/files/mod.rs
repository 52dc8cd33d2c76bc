//! The files of models, and the care that no output replaces an input.

pub mod marian;
mod model;
pub mod native;
mod set;

pub use model::Model;
pub use set::FileSet;
