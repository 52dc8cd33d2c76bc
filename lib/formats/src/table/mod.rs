//! The one reader of tables, for training and prediction alike: delimited text, plain or gzip, and tensors.
//!
//! Open a [`Source`], look up its columns, and say in a [`Request`] how each is to be read. Then either take
//! it batch by batch in constant memory, or load this rank's share of it. Both give a [`Table`].

mod batch;
mod cell;
mod census;
mod dialect;
mod error;
mod input;
mod matrix;
mod records;
mod rows;
mod source;

pub use cell::DecimalMark;
pub use census::Census;
pub use error::{Error, Problem};
pub use records::{Crossing, MAX_RECORD_BYTES};
pub use rows::Table;
pub use source::{Batches, Options, Share, Source};

/// How a column's cells are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// As numbers or as words, whichever each is. The values mean nothing if its [`Census`] is mixed.
    Unknown,
    /// As numbers. Anything else is an error.
    Number,
    /// As numbers of at most [`MAX_FINITE`] in size.
    Finite,
    /// As words, whatever they look like.
    Word,
    /// As text, with no trimming and no missing values.
    Verbatim,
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
