//! What a caller asks for: how a table is opened, and how each of its columns is read.

use serde::{Deserialize, Serialize};

use crate::{DateOrder, DecimalMark, Unit};

/// What helps to read a table.
#[derive(Clone, Debug, Default)]
pub struct Options<'a> {
    /// A name that the header should hold, which tells it from title lines.
    pub expected_column: Option<&'a str>,
    /// The decimal mark, if the user named it.
    pub decimal: Option<DecimalMark>,
    /// The order of day and month, if the user named it.
    pub date_order: Option<DateOrder>,
    /// Whether there is a header.
    pub heading: Heading,
    /// Fields of JSON lines that are columns even if the first lines lack them. A line that has other fields in
    /// their place is an error.
    pub features: Vec<&'a str>,
    /// Further fields that are columns even if the first lines lack them.
    pub optional_fields: Vec<&'a str>,
    /// Fields that are known to be something else than misspelt features.
    pub unused_fields: Vec<&'a str>,
    /// Whether a line of JSON that is empty, or has none of the `features`, is an error.
    pub needs_a_feature: bool,
    /// Whether a row of empty cells is a row, because something is owed for each.
    pub keeps_blank_rows: bool,
    /// Whether a [`Label`](crate::Label) may stand among numbers or dates, to be [looked into](crate::Table::labels).
    pub allows_labels: bool,
    /// Whether a pipe's rows are wanted as they come, because their writer may be waiting for an answer.
    pub is_live: bool,
}

/// What is known of whether delimited text has a header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Heading {
    /// It has one.
    #[default]
    Present,
    /// It has one unless its first row is plainly values.
    Likely,
    /// It has none unless a row names the expected column.
    Unlikely,
    /// It has none.
    Absent,
}

/// One column to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its position among the source's names.
    pub column: usize,
    /// How to read it.
    pub kind: Kind,
}

/// How a column's cells are read. A model of series stores it by the names of its variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// As numbers or as words, whichever each is. The values mean nothing if its [`Census`](crate::Census) is mixed.
    Unknown,
    /// The same, but booleans and dates are told from words.
    Any,
    /// As numbers, with or without a currency. Anything else is an error.
    Number,
    /// As numbers of at most [`MAX_FINITE`](crate::MAX_FINITE) in size.
    Finite,
    /// As finite numbers that have this unit, or none.
    Measured(Unit),
    /// As numbers, whatever their unit. Other words are missing, and are [counted](crate::Table::strays).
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
    /// As the [`Label`](crate::Label) that each is, or else as missing.
    Label,
    /// As text, with no trimming and no missing values.
    Verbatim,
}
