//! Looking into a trained model: scores on a table, the importance of features, and other forms of it.
//!
//! A tree may be a chain of 65,536 leaves, so nothing here recurses on a tree's depth.

mod assessment;
mod classes;
mod comparison;
mod dump;
mod effects;
mod findings;
mod importance;
mod lightgbm;
mod nodes;
mod overlap;
mod permutation;
mod report;
#[cfg(test)]
pub(crate) mod samples;

pub use assessment::{Assessment, LevelScore};
pub use classes::ClassScore;
pub use comparison::{Comparison, Gate, Verdict};
pub use findings::{Findings, Inspection};
pub use importance::{SplitImportance, SplitRank};
pub(crate) use nodes::{Node, Nodes};
pub(crate) use permutation::shuffled;
pub use permutation::{PermutationImportance, PermutationRank, Shuffles};
