//! The one reader of tables, for training and prediction alike: delimited text and JSON lines, plain or gzip,
//! Parquet, and tensors.
//!
//! Open a [`Source`], look up its columns, and say in a [`Request`] how each is to be read. Then either take
//! it batch by batch in constant memory, or load this rank's share of it. Both give a [`Table`].

mod amount;
mod batch;
mod batches;
mod cell;
mod cell_ends;
mod census;
mod column;
mod csv_matrix;
mod date;
mod dialect;
mod error;
mod fields;
mod header;
mod input;
mod label;
mod matrix;
mod names;
mod objects;
mod parquet;
mod quotes;
mod records;
mod rows;
mod share;
mod source;

pub use amount::Unit;
pub use batches::Batches;
pub use cell::{DecimalMark, is_missing};
pub use census::Census;
pub use csv_matrix::csv_matrix;
pub use date::DateOrder;
pub use error::{Error, Problem};
pub use fields::Fields;
pub use header::Heading;
pub use label::Label;
pub use matrix::Values;
pub use muster_tensor::MAX_COLUMNS;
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
    /// As numbers, with or without a currency. Anything else is an error.
    Number,
    /// As numbers of at most [`MAX_FINITE`] in size.
    Finite,
    /// As finite numbers that have this unit, or none.
    Measured(Unit),
    /// As numbers, whatever their unit. Other words are missing, and are [counted](Table::strays).
    Lenient,
    /// As 1 and 0. Anything but a boolean, `yes`, `no`, 1 and 0 is an error.
    Boolean,
    /// As seconds since 1970. Without an order, a date whose day and month could be swapped is an error.
    Date(Option<DateOrder>),
    /// As the seconds of a time of day, of a duration, or of a day without a year.
    Time,
    /// As words, whatever they look like.
    Word,
    /// The same, but `NA` and its like are words too, so that only an empty cell is missing.
    WordOrNa,
    /// As the [`Label`] that each is, or else as missing.
    Label,
    /// As text, with no trimming and no missing values.
    Verbatim,
}

/// What a file says of a column, which its cells cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Declared {
    /// It holds strings.
    Text,
    /// It holds categories that have no order.
    Categories,
    /// It names the rows.
    Index,
}

/// The largest size of a [`Kind::Finite`] value, which leaves room to add and subtract such values.
pub const MAX_FINITE: f64 = 1e300;

/// One column to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its position among the source's names.
    pub column: usize,
    /// How to read it.
    pub kind: Kind,
}
