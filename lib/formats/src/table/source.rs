//! An opened table, and the two ways to read it: a rank's share at once, or batch by batch.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::dialect::Dialect;
use super::error::{Fault, count_lines};
use super::input::{HEAD_BYTES, Input};
use super::matrix::Matrix;
use super::records::Records;
use super::{Crossing, DecimalMark, Error, MAX_RECORD_BYTES, Problem, Request, Table, batch};
use crate::bytes::Bytes;
use crate::{spelling, tensor};

/// The text in one batch.
const BATCH_BYTES: usize = 4 << 20;
/// The cells of a tensor file in one batch.
const BATCH_CELLS: usize = 1 << 20;

/// What helps to read delimited text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// A name that the header should hold, which tells it from title lines.
    pub expected_column: Option<&'a str>,
    /// The decimal mark, if the user named it.
    pub decimal: Option<DecimalMark>,
}

/// A table whose column names are known, and whose rows have not been read yet.
pub struct Source {
    file: String,
    is_pipe: bool,
    format: Format,
}

enum Format {
    Text(Dialect, Input),
    Tensors(Arc<Matrix>),
}

impl Source {
    /// Opens a file, or standard input for `-`. Its contents show its format.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        let file =
            if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        let open = || {
            let input = Input::open(path)?;
            let is_pipe = input.is_pipe;
            if tensor::is_tensor_file(&input.head) {
                return Ok((is_pipe, Format::Tensors(Arc::new(Matrix::new(input.into_bytes()?)?))));
            }
            let dialect = Dialect::sniff(&input.head, options);
            if dialect.body == HEAD_BYTES {
                return Err(Problem::LongHeader);
            }
            Ok((is_pipe, Format::Text(dialect, input)))
        };
        let (is_pipe, format) = open().map_err(|problem| error(&file, problem))?;
        Ok(Self { file, is_pipe, format })
    }

    /// Its name in messages.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Whether it is a tensor file, whose columns are named by their position.
    pub fn is_tensors(&self) -> bool {
        matches!(self.format, Format::Tensors(_))
    }

    /// Its columns' names: none if it is empty.
    pub fn names(&self) -> &[String] {
        match &self.format {
            Format::Text(dialect, _) => &dialect.names,
            Format::Tensors(matrix) => &matrix.names,
        }
    }

    /// The position of the column `name`, or failing that of `name` in another letter case.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.names().len()).filter(|&column| matches(&self.names()[column])).collect()
        };
        let mut found = matching(&|other| other == name);
        if found.is_empty() {
            let name = name.trim().to_lowercase();
            found = matching(&|other| other.to_lowercase() == name);
        }
        let problem = match found[..] {
            [column] => return Ok(column),
            [] if self.names().is_empty() => Problem::Empty,
            [] => {
                let advice = spelling::advice(name, self.names().iter().map(String::as_str));
                Problem::UnknownColumn { name: name.to_owned(), advice }
            }
            _ => Problem::DuplicateColumn(name.to_owned()),
        };
        Err(error(&self.file, problem))
    }

    /// The rows of `rank` among `size` ranks. The shares, in rank order, are the table.
    ///
    /// `exchange` gives every rank's [`Crossing`] in return for this one's. It is called on all ranks or none.
    pub fn share(
        self,
        rank: usize,
        size: usize,
        exchange: impl FnOnce(Crossing) -> Vec<Crossing>,
    ) -> Result<Share, Error> {
        if self.is_pipe && size > 1 {
            return Err(error(&self.file, Problem::SharedPipe));
        }
        let (range, contents) = match self.format {
            Format::Tensors(matrix) => {
                (matrix.rows * rank / size..matrix.rows * (rank + 1) / size, Contents::Tensors(matrix))
            }
            Format::Text(dialect, input) => {
                let bytes = input.into_bytes().map_err(|problem| error(&self.file, problem.into()))?;
                let records = Records { text: &bytes[dialect.body..], delimiter: dialect.delimiter };
                (records.share(rank, size, exchange), Contents::Text(dialect, bytes))
            }
        };
        Ok(Share { file: self.file, range, contents })
    }

    /// Its rows in order, a few megabytes at a time.
    pub fn batches(self, requests: Vec<Request>) -> Batches {
        let cursor = match self.format {
            Format::Tensors(matrix) => Cursor::Tensors { matrix, row: 0 },
            Format::Text(dialect, mut input) => {
                let line = 1 + count_lines(input.head.drain(..dialect.body).as_slice());
                Cursor::Text(TextCursor { dialect, stream: input.into_stream(), pending: Vec::new(), line })
            }
        };
        Batches { file: self.file, requests, cursor }
    }
}

fn error(file: &str, problem: Problem) -> Error {
    Error { file: file.to_owned(), line: None, problem }
}

/// One rank's part of a table.
pub struct Share {
    file: String,
    /// Rows of tensors, or bytes after the header of text.
    range: Range<usize>,
    contents: Contents,
}

enum Contents {
    Text(Dialect, Bytes),
    Tensors(Arc<Matrix>),
}

impl Share {
    /// Reads the requested columns, on all threads.
    pub fn read(&self, requests: &[Request]) -> Result<Table, Error> {
        match &self.contents {
            Contents::Tensors(matrix) => Table::of_matrix(matrix, self.range.clone(), requests)
                .map_err(|problem| error(&self.file, problem)),
            Contents::Text(dialect, bytes) => {
                let (header, text) = bytes.split_at(dialect.body);
                batch::parse(
                    Records { text, delimiter: dialect.delimiter },
                    self.range.clone(),
                    dialect,
                    requests,
                )
                .map(|batches| Table::of_batches(batches, requests.len()))
                .map_err(|fault| fault.located(&self.file, text, 1 + count_lines(header)))
            }
        }
    }
}

/// The batches of a table. They end at the first error.
pub struct Batches {
    file: String,
    requests: Vec<Request>,
    cursor: Cursor,
}

enum Cursor {
    Text(TextCursor),
    Tensors { matrix: Arc<Matrix>, row: usize },
    Failed,
}

impl Iterator for Batches {
    type Item = Result<Table, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = match &mut self.cursor {
            Cursor::Text(cursor) => cursor.next_batch(&self.file, &self.requests).transpose()?,
            Cursor::Tensors { matrix, row } if *row < matrix.rows => {
                let rows = *row..matrix.rows.min(*row + BATCH_CELLS.div_ceil(matrix.names.len()));
                *row = rows.end;
                Table::of_matrix(matrix, rows, &self.requests).map_err(|problem| error(&self.file, problem))
            }
            Cursor::Tensors { .. } | Cursor::Failed => return None,
        };
        if batch.is_err() {
            self.cursor = Cursor::Failed;
        }
        Some(batch)
    }
}

struct TextCursor {
    dialect: Dialect,
    stream: Box<dyn Read + Send>,
    /// Text that has been read but not parsed. It starts with a record, on `line`.
    pending: Vec<u8>,
    line: u64,
}

impl TextCursor {
    fn next_batch(&mut self, file: &str, requests: &[Request]) -> Result<Option<Table>, Error> {
        let mut more = self.stream.by_ref().take(BATCH_BYTES as u64);
        let is_last =
            more.read_to_end(&mut self.pending).map_err(|problem| error(file, problem.into()))? < BATCH_BYTES;
        if self.pending.is_empty() {
            return Ok(None);
        }
        let records = Records { text: &self.pending, delimiter: self.dialect.delimiter };
        let length = if is_last { records.text.len() } else { records.complete_length() };
        let batches = if records.text.len() - length > MAX_RECORD_BYTES {
            Err(Fault { offset: length, problem: Problem::LongRecord })
        } else {
            batch::parse(records, 0..length, &self.dialect, requests)
        };
        let batches = batches.map_err(|fault| fault.located(file, records.text, self.line))?;
        self.line += count_lines(self.pending.drain(..length).as_slice());
        Ok(Some(Table::of_batches(batches, requests.len())))
    }
}
