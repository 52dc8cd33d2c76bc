//! From a user's table to numbers that trees can use.

mod categories;
mod classes;
mod coding;
mod columns;
mod copies;
mod extras;
mod identifiers;
mod inference;
mod input;
mod inputs;
mod lexicon;
mod load;
mod observed;
mod omissions;
mod prepared;
mod remarks;
mod rows;
mod sample;
mod schema;
mod sortedness;
mod stand_ins;
#[cfg(test)]
mod tests;
mod text;
mod totals;
mod weights;

pub use classes::{MOST_CLASSES, TargetUse};
pub use columns::Columns;
pub use input::{Input, RankShare, Reading};
pub use lexicon::Lexicon;
pub use load::Dataset;
pub use observed::Observed;
pub use omissions::{Cause, Omissions};
pub use prepared::Prepared;
pub use remarks::{Remark, RemarkKind};
pub use rows::Rows;
pub use schema::{Feature, Form, Schema};
