//! The one reader of tables, for training and prediction alike: delimited text and JSON lines, plain or gzip,
//! Parquet, and tensors.
//!
//! Open a [`Source`], look up its columns, and say in a [`Request`] how each is to be read. Then either take
//! it batch by batch in constant memory, or load this rank's share of it. Both give a [`Table`].

mod batch;
mod batches;
mod cell;
mod cell_ends;
mod census;
mod column;
mod date;
mod dialect;
mod error;
mod header;
mod input;
mod matrix;
mod objects;
mod parquet;
mod records;
mod rows;
mod share;
mod source;

pub use batches::Batches;
pub use cell::DecimalMark;
pub use census::Census;
pub use date::DateOrder;
pub use error::{Error, Problem};
pub use header::Heading;
pub use records::{Crossing, MAX_RECORD_BYTES};
pub use rows::Table;
pub use share::Share;
pub use source::{Options, Source};

/// How a column's cells are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// As numbers or as words, whichever each is. The values mean nothing if its [`Census`] is mixed.
    Unknown,
    /// The same, but booleans and dates are told from words.
    Any,
    /// As numbers. Anything else is an error.
    Number,
    /// As numbers of at most [`MAX_FINITE`] in size.
    Finite,
    /// As numbers, also in a dress such as `$5`. Other words are missing, and are [counted](Table::strays).
    Lenient,
    /// As 1 and 0. Anything but a boolean, `yes`, `no`, 1 and 0 is an error.
    Boolean,
    /// As seconds since 1970. Without an order, a date whose day and month could be swapped is an error.
    Date(Option<DateOrder>),
    /// As words, whatever they look like.
    Word,
    /// As text, with no trimming and no missing values.
    Verbatim,
}

/// The largest size of a [`Kind::Finite`] value, which leaves room to add and subtract such values.
pub const MAX_FINITE: f64 = 1e300;

/// The most columns of a table.
pub const MAX_COLUMNS: usize = 1 << 20;

/// One column to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its position among the source's names.
    pub column: usize,
    /// How to read it.
    pub kind: Kind,
}
