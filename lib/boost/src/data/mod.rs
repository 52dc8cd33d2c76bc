//! From a user's table to numbers that trees can use.

mod columns;
mod copies;
mod dataset;
mod inference;
mod load;
mod remarks;
mod schema;
#[cfg(test)]
mod tests;

pub use columns::{Columns, Role, Side};
pub use dataset::{Dataset, Stranger};
pub use remarks::{Oddity, Remark};
pub use schema::{Feature, Form, Schema};
