//! From a user's table to numbers that trees can use.

mod dataset;
mod load;
mod schema;

pub use dataset::{Dataset, Stranger};
pub use load::{Columns, Role, Side};
pub use schema::{Feature, Schema};
