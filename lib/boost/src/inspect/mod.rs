//! Looking into a trained model: scores on a table, the importance of features, and other forms of it.
//!
//! A tree may be a chain of 65,536 leaves, so nothing here recurses on a tree's depth.

mod assessment;
mod binary;
mod dump;
mod importance;
mod lightgbm;
mod nodes;
mod permutation;
mod report;
mod rows;
#[cfg(test)]
mod samples;

pub use assessment::{Assessment, Assessor, LevelScore};
pub use binary::BinaryScore;
pub use dump::dump;
pub use importance::{SplitImportance, SplitRank};
pub use lightgbm::{lightgbm, lightgbm_names};
pub use permutation::{PermutationImportance, PermutationRank, Permuter};
pub use report::Report;
pub use rows::{RowError, Rows};
