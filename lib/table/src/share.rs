//! One rank's part of a table, read at once.

use std::ops::Range;
use std::sync::Arc;

use crate::dialect::Dialect;
use crate::error::count_lines;
use crate::matrix::Matrix;
use crate::parquet::{Parquet, Reader};
use crate::records::Records;
use crate::source::Format;
use crate::{Crossing, Error, Problem, Request, Table, batch};
use muster_formats::bytes::Bytes;

/// One rank's part of a table.
pub struct Share {
    file: String,
    /// Rows, or bytes after the header of text.
    range: Range<usize>,
    contents: Contents,
}

enum Contents {
    Text(Dialect, Bytes),
    Tensors(Arc<Matrix>),
    Parquet(Arc<Parquet>),
}

impl Share {
    pub(crate) fn new(
        file: String,
        format: Format,
        rank: usize,
        size: usize,
        exchange: impl FnOnce(Crossing) -> Vec<Crossing>,
    ) -> Result<Self, Error> {
        let share_of = |rows: usize| rows * rank / size..rows * (rank + 1) / size;
        let (range, contents) = match format {
            Format::Tensors(matrix) => (share_of(matrix.rows), Contents::Tensors(matrix)),
            Format::Parquet(parquet) => (share_of(parquet.rows), Contents::Parquet(parquet)),
            Format::Text(dialect, input) => {
                let bytes = input.into_text().map_err(|problem| Error::of_file(&file, problem))?;
                let records = Records { text: &bytes[dialect.body..], delimiter: dialect.delimiter };
                (records.share(rank, size, exchange), Contents::Text(dialect, bytes))
            }
        };
        if !matches!(contents, Contents::Text(..)) && range.len() > u32::MAX as usize {
            return Err(Error::of_file(&file, Problem::TooLong(range.len())));
        }
        Ok(Self { file, range, contents })
    }

    /// Reads the requested columns, on all threads.
    pub fn read(&self, requests: &[Request]) -> Result<Table, Error> {
        let (range, in_file) = (self.range.clone(), |problem| Error::of_file(&self.file, problem));
        match &self.contents {
            Contents::Tensors(matrix) => Table::of_matrix(matrix, range, requests).map_err(in_file),
            Contents::Parquet(parquet) => {
                Reader::new(parquet.clone(), requests, range.start).read(range.len()).map_err(in_file)
            }
            Contents::Text(dialect, bytes) => {
                let (header, text) = bytes.split_at(dialect.body);
                batch::parse(Records { text, delimiter: dialect.delimiter }, range, dialect, requests)
                    .map(|batches| Table::of_batches(batches, requests.len()))
                    .map_err(|fault| fault.located(&self.file, text, 1 + count_lines(header)))
            }
        }
    }
}
