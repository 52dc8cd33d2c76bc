//! What the trees minimise.
//!
//! An [`Objective`] describes a loss, and becomes a [`LossOnRows`] for each set of rows that is fitted or judged.

mod classes;
mod command;
mod custom;
mod expression;
mod groups;
mod guarded;
mod hierarchy;
mod objective;
mod on_rows;
mod pointwise;
#[cfg(test)]
mod tests;

pub use custom::Loss;
pub use expression::{Expression, ExpressionError};
pub use hierarchy::Level;
pub use objective::Objective;
pub use on_rows::{Derivatives, LossOnRows};
pub use pointwise::Pointwise;
