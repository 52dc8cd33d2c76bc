//! A table batch by batch, in constant memory.

use std::sync::Arc;

use crate::cell::Notation;
use crate::dialect::{Dialect, notation_of};
use crate::error::{Fault, count_lines};
use crate::input::Input;
use crate::matrix::Matrix;
use crate::parquet::Reader;
use crate::records::Records;
use crate::source::Format;
use crate::{Error, MAX_RECORD_BYTES, Problem, Request, Table, batch};

/// The text in one batch.
const BATCH_BYTES: usize = 4 << 20;
/// More in a wide table: so much for each column.
const COLUMN_BYTES: usize = 256;
/// The cells of a binary file in one batch.
const BATCH_CELLS: usize = 1 << 20;

/// The batches of a table. They end at the first error.
pub struct Batches {
    file: String,
    requests: Vec<Request>,
    cursor: Cursor,
}

enum Cursor {
    Text(TextCursor),
    Tensors { matrix: Arc<Matrix>, row: usize },
    Parquet(Reader),
    Failed,
}

impl Batches {
    pub(crate) fn new(file: String, format: Format, requests: Vec<Request>) -> Self {
        let cursor = match format {
            Format::Tensors(matrix) => Cursor::Tensors { matrix, row: 0 },
            Format::Parquet(parquet) => Cursor::Parquet(Reader::new(parquet, &requests, 0)),
            Format::Text(dialect, mut input) => {
                let mut pending = std::mem::take(&mut input.head);
                let line = 1 + count_lines(pending.drain(..dialect.body).as_slice());
                Cursor::Text(TextCursor { dialect, input, pending, line, is_all_read: false })
            }
        };
        Self { file, requests, cursor }
    }
}

impl Iterator for Batches {
    type Item = Result<Table, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let in_file = |problem| Error::of_file(&self.file, problem);
        let batch = match &mut self.cursor {
            Cursor::Text(cursor) => cursor.next_batch(&self.file, &self.requests).transpose()?,
            Cursor::Tensors { matrix, row } if *row < matrix.rows => {
                let rows = *row..matrix.rows.min(*row + BATCH_CELLS.div_ceil(matrix.names.len()));
                *row = rows.end;
                matrix.release();
                Table::of_matrix(matrix, rows, &self.requests).map_err(in_file)
            }
            Cursor::Parquet(reader) if reader.rows_left() > 0 => {
                let rows = reader.rows_left().min(BATCH_CELLS.div_ceil(self.requests.len().max(1)));
                reader.read(rows).map_err(in_file)
            }
            Cursor::Tensors { .. } | Cursor::Parquet(_) | Cursor::Failed => return None,
        };
        if batch.is_err() {
            self.cursor = Cursor::Failed;
        }
        Some(batch)
    }
}

struct TextCursor {
    dialect: Dialect,
    input: Input,
    /// Text that has been read but not parsed. It starts with a record, on `line`.
    pending: Vec<u8>,
    line: u64,
    is_all_read: bool,
}

impl TextCursor {
    fn next_batch(&mut self, file: &str, requests: &[Request]) -> Result<Option<Table>, Error> {
        let length = self.read_records().map_err(|problem| Error::of_file(file, problem))?;
        if self.pending.is_empty() {
            return Ok(None);
        }
        let records = Records { text: &self.pending, delimiter: self.dialect.delimiter };
        if self.input.is_live() && self.dialect.notation == Notation::Unknown {
            // Its head may have been one row.
            self.dialect.notation = notation_of(records);
        }
        let batches = if records.text.len() - length > MAX_RECORD_BYTES + 1 {
            Err(Fault { offset: length, problem: Problem::LongRecord })
        } else {
            batch::parse(records, 0..length, &self.dialect, requests)
        };
        let batches = batches.map_err(|fault| fault.located(file, records.text, self.line))?;
        self.line += count_lines(self.pending.drain(..length).as_slice());
        Ok(Some(Table::of_batches(batches, requests.len())))
    }

    /// Reads on, and returns the length of the whole records that are pending.
    fn read_records(&mut self) -> std::io::Result<usize> {
        let complete = |text: &[u8]| Records { text, delimiter: self.dialect.delimiter }.complete_length();
        // The writer of a live pipe may send nothing more until the rows of its head are answered.
        if !self.is_all_read && (!self.input.is_live() || complete(&self.pending) == 0) {
            let wanted = BATCH_BYTES.max(COLUMN_BYTES * self.dialect.width).min(MAX_RECORD_BYTES);
            self.is_all_read = self.input.read_more(&mut self.pending, wanted, 0)?;
        }
        Ok(if self.is_all_read { self.pending.len() } else { complete(&self.pending) })
    }
}
