//! From a user's table to numbers that trees can use.

mod categories;
mod columns;
mod copies;
mod course;
mod dataset;
mod gaps;
mod identifiers;
mod inference;
mod load;
mod remarks;
mod schema;
#[cfg(test)]
mod tests;
mod totals;

pub use columns::{Columns, Role, Side};
pub use dataset::{Cause, Dataset, Stranger};
pub use gaps::Gaps;
pub use remarks::{Oddity, Remark};
pub use schema::{Feature, Form, Schema};
