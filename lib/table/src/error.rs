//! What can be wrong with a table, and where.

use std::{fmt, io};

use muster_formats::spelling;

use crate::limits::{HEAD_BYTES, MAX_COLUMNS, MAX_FINITE, MAX_RECORD_BYTES};
use crate::{DateOrder, Unit};

/// A problem and its place.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    /// The file's path, or "standard input".
    pub file: String,
    /// The line of text, from 1.
    pub line: Option<u64>,
    /// What is wrong.
    pub problem: Problem,
}

impl Error {
    pub(crate) fn in_file<P: Into<Problem>>(file: &str) -> impl Fn(P) -> Self + Copy {
        move |problem| Self { file: file.to_owned(), line: None, problem: problem.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}, line {line}: {}", self.file, self.problem),
            None => write!(formatter, "{}: {}", self.file, self.problem),
        }
    }
}

/// What is wrong with a table. Where [`Options`](crate::Options) can settle a doubt, the message ends by asking for that.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Problem {
    #[error("cannot read it: {0}; check the path and the file")]
    Io(#[from] io::Error),
    #[error(
        "this is {0}, not a table that can be read; save it as CSV, JSON lines, Parquet, safetensors or .npy"
    )]
    Foreign(&'static str),
    #[error("ranks cannot share a pipe; give them a file")]
    SharedPipe,
    #[error("it is empty; give a header line and rows")]
    Empty,
    #[error("its header does not end within the limit of {} MiB; look for a quote that never closes", HEAD_BYTES >> 20)]
    LongHeader,
    #[error(
        "it has {0} columns, and the limit is {MAX_COLUMNS}; check that rows and columns are not swapped"
    )]
    TooWide(usize),
    #[error("{0} rows are more than the limit of {limit} for one rank; use more ranks", limit = u32::MAX)]
    TooLong(usize),
    #[error("there is no column {:?}; {advice}", spelling::excerpt(.name))]
    UnknownColumn { name: String, advice: String },
    #[error("more than one column is named {:?}; rename all but one", spelling::excerpt(.0))]
    DuplicateColumn(String),
    #[error(
        "this row has {found} cells, not {expected}; add the missing ones, or quote cells that hold {delimiter:?}"
    )]
    Ragged { found: usize, expected: usize, delimiter: char },
    #[error("column {column:?} has {found} rows, and the first has {expected}; give all the same length")]
    RaggedColumn { column: String, found: usize, expected: usize },
    #[error("a quote opens here and never closes; close it, and double any quote inside the cell")]
    OpenQuote,
    #[error(
        "a stray quote opens here, and would make one cell of the next {0} line(s); \
         remove it, or put quotes around its cell and double the one inside"
    )]
    StrayQuote(u64),
    #[error("this row is longer than the limit of {} MiB; look for a quote that never closes", MAX_RECORD_BYTES >> 20)]
    LongRecord,
    #[error(
        "column {column:?} holds numbers, but this cell is {cell:?}; write a plain number, or leave it empty"
    )]
    NotANumber { column: String, cell: String },
    #[error("{cell:?} in column {column:?} depends on which mark is the decimal one; rewrite it, or say so")]
    AmbiguousNumber { column: String, cell: String },
    #[error("column {column:?} is in {unit}, but this cell is {cell:?}; convert it")]
    OtherUnit { column: String, cell: String, unit: Unit },
    #[error(
        "column {column:?} is in %, so {cell:?} may be a percentage or a share of 1; write it with its %"
    )]
    BareShare { column: String, cell: String },
    #[error(
        "column {column:?} must be finite and within ±{MAX_FINITE:e}, but this cell is {cell}; correct or empty it"
    )]
    NotFinite { column: String, cell: String },
    #[error(
        "{column}[{row}] is {value:e}, but must be finite and within ±{MAX_FINITE:e}; correct it, or make it NaN"
    )]
    NotFiniteInTensor { column: String, row: usize, value: f64 },
    #[error(transparent)]
    Tensor(#[from] muster_tensor::Error),
    #[error("it holds {0}; a table is x [rows, features] and y [rows], or one .npy matrix")]
    NotAMatrix(String),
    #[error("line 1 looks like values and not like names; put a header such as x0,x1 above it")]
    NoHeader,
    #[error("no type holds both {0} and the other cells; give it a file of integers")]
    NoCommonType(String),
    #[error("its first row could be names or values; say which")]
    DoubtfulHeader,
    #[error(
        "column {column:?} holds booleans, but this cell is {cell:?}; write true or false, or leave it empty"
    )]
    NotABoolean { column: String, cell: String },
    #[error(
        "column {column:?} holds dates, but this cell is {cell:?}; write one such as 2024-12-31, or leave it empty"
    )]
    NotADate { column: String, cell: String },
    #[error(
        "column {column:?} holds times without a year, but this cell is {cell:?}; write it as the others, or leave it empty"
    )]
    NotATime { column: String, cell: String },
    #[error("{cell:?} in column {column:?} is a date that can be read in more than one order; say which")]
    AmbiguousDate { column: String, cell: String },
    #[error(
        "the dates of column {column:?} start with the {}, which {cell:?} cannot; \
         correct it, or say how this table writes them",
        .order.first()
    )]
    DateAgainstOrder { column: String, cell: String, order: DateOrder },
    #[error("{0}; give one JSON object per line")]
    NotAnObject(String),
    #[error("this line has none of the model's features; give those, such as {:?}", spelling::excerpt(.0))]
    NoFeature(String),
    #[error("this is Parquet, which this build cannot read; build it again with the Cargo feature `parquet`")]
    BuiltWithoutParquet,
    #[error("this Parquet file is damaged or cut short ({0}); copy it or write it again")]
    DamagedParquet(String),
    #[error(
        "column {column:?} is compressed with {codec}; write it with Snappy, gzip, Zstandard, LZ4 or Brotli"
    )]
    UnknownCodec { column: String, codec: &'static str },
    #[error("column {column:?} holds {contents}, which a cell cannot; convert it to numbers or text")]
    NotCells { column: String, contents: &'static str },
    #[error("this folder holds no table; give one that has CSV or Parquet files")]
    NoParts,
    #[error(
        "this is {0}, and the parts of a table are CSV or Parquet files; convert it, or move it out of the folder"
    )]
    NoPart(&'static str),
    #[error("its {0} says which of its files hold the present rows; export those as plain Parquet")]
    LoggedParts(&'static str),
    #[error(
        "it has a _temporary and no _SUCCESS, so the job that writes it has not finished; wait for it, or run it again"
    )]
    UnfinishedParts,
    #[error("it lacks the column {:?} of {first}; give all parts the same columns, or move it out of the folder", spelling::excerpt(.column))]
    PartLacksColumn { column: String, first: String },
    #[error("it has a column {:?}, which {first} lacks; give all parts the same columns, or move it out of the folder", spelling::excerpt(.column))]
    PartAddsColumn { column: String, first: String },
    #[error(
        "its key=value folders are {found:?}, and those of {first} are {expected:?}; move one of them out of the folder"
    )]
    OtherKeys { found: Vec<String>, expected: Vec<String>, first: String },
    #[error(
        "it has no header, so its columns cannot be joined with those of its key=value folders; write the parts with one"
    )]
    KeysWithoutHeader,
    /// A problem in a file that has no lines. Rows count from 1.
    #[error("row {row}: {problem}")]
    InRow { row: usize, problem: Box<Problem> },
}

impl Problem {
    /// The same, in the row that has `index` rows before it.
    pub(crate) fn in_row(self, index: usize) -> Self {
        Self::InRow { row: index + 1, problem: self.into() }
    }

    /// What is wrong, without the row in which it is.
    pub fn cause(&self) -> &Self {
        if let Self::InRow { problem, .. } = self { problem } else { self }
    }
}

/// A problem at a byte offset of some text. Its line is counted only if it is reported.
#[derive(Debug)]
pub(crate) struct Fault {
    pub offset: usize,
    pub problem: Problem,
}

impl Fault {
    /// The same, in text that has `length` more bytes at its start.
    pub fn after(self, length: usize) -> Self {
        Self { offset: length + self.offset, ..self }
    }

    /// The error in `file`, of which `text` is the part that starts on `first_line`.
    pub fn located(self, file: &str, text: &[u8], first_line: u64) -> Error {
        let line = first_line + count_lines(&text[..self.offset]);
        Error { file: file.to_owned(), line: Some(line), problem: self.problem }
    }
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        true
    }
}
