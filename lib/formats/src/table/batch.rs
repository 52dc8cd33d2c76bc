//! Parses a run of records into columns. Runs are independent, so threads take one each.

use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use super::cell_ends::CellEnds;
use super::column::Column;
use super::dialect::{Dialect, Layout, is_blank};
use super::error::Fault;
use super::records::Records;
use super::{Problem, Request, objects};

/// The least and the most text that one thread parses at a time.
const CHUNK_BYTES: RangeInclusive<usize> = 1 << 16..=1 << 20;
/// Chunks for each thread, so that all end at about the same time.
const CHUNKS_PER_THREAD: usize = 8;

/// Consecutive rows, a column per request.
pub struct Batch {
    pub rows: usize,
    pub columns: Vec<Column>,
}

/// Parses the whole records in `range`. Of several faults, the first is returned.
pub fn parse(
    records: Records,
    range: Range<usize>,
    dialect: &Dialect,
    requests: &[Request],
) -> Result<Vec<Batch>, Fault> {
    let parse_chunk = |chunk: Range<usize>| {
        let text = &records.text[chunk.clone()];
        Parser::new(dialect, requests, text)
            .run(text)
            .map_err(|fault| Fault { offset: chunk.start + fault.offset, ..fault })
    };
    let length = range.len() / (CHUNKS_PER_THREAD * rayon::current_num_threads());
    let chunks = records.chunks(range, length.clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end()))?;
    let batches: Vec<_> = chunks.into_par_iter().map(parse_chunk).collect();
    batches.into_iter().collect()
}

struct Parser<'a> {
    dialect: &'a Dialect,
    requests: &'a [Request],
    batch: Batch,
}

impl<'a> Parser<'a> {
    fn new(dialect: &'a Dialect, requests: &'a [Request], text: &[u8]) -> Self {
        // A row takes a line, and a byte for each cell.
        let rows = (super::error::count_lines(text) as usize).min(text.len() / dialect.width.max(1)) + 1;
        let column = |_| Column::with_capacity(rows);
        Self { dialect, requests, batch: Batch { rows: 0, columns: requests.iter().map(column).collect() } }
    }

    fn run(mut self, text: &[u8]) -> Result<Batch, Fault> {
        if self.dialect.layout == Layout::Objects {
            objects::read(text, self.dialect, self.requests, &mut self.batch)?;
        } else if memchr::memchr(b'"', text).is_some() {
            self.read_quoted(text)?;
        } else {
            self.read_plain(text)?;
        }
        self.batch.columns.iter_mut().for_each(Column::finish);
        Ok(self.batch)
    }

    fn read_quoted(&mut self, text: &[u8]) -> Result<(), Fault> {
        let records = Records { text, delimiter: self.dialect.delimiter };
        let mut parser = records.parser();
        let mut record = csv::ByteRecord::new();
        let mut start = 0;
        while parser.read_byte_record(&mut record).expect("rows of any length can be read from memory") {
            let offset = start + text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            // In a table of one column, `""` is the only way to write a missing cell.
            let is_lone_gap = self.dialect.width == 1 && text[offset..].starts_with(b"\"\"");
            if is_lone_gap || !is_blank(record.iter()) {
                self.push_row(record.len(), |index| &record[index])
                    .map_err(|problem| Fault { offset, problem })?;
            }
            start = parser.position().byte() as usize;
        }
        Ok(())
    }

    /// Without quotes, cells are slices of the text, which saves copying each byte through a state machine.
    fn read_plain(&mut self, text: &[u8]) -> Result<(), Fault> {
        let delimiter = self.dialect.delimiter;
        let mut cells = Vec::with_capacity(self.dialect.width);
        let (mut offset, mut start) = (0, 0);
        for end in CellEnds::of(text, delimiter) {
            cells.push(&text[start..end]);
            start = end + 1;
            if text.get(end) != Some(&delimiter) {
                if !is_blank(cells.iter().copied()) {
                    self.push_row(cells.len(), |index| cells[index])
                        .map_err(|problem| Fault { offset, problem })?;
                }
                cells.clear();
                offset = start;
            }
        }
        Ok(())
    }

    fn push_row<'c>(&mut self, width: usize, cell: impl Fn(usize) -> &'c [u8]) -> Result<(), Problem> {
        let Dialect { delimiter, width: expected, notation, .. } = *self.dialect;
        if width != expected {
            return Err(Problem::Ragged { found: width, expected, delimiter: delimiter as char });
        }
        for (request, column) in self.requests.iter().zip(&mut self.batch.columns) {
            let cell = cell(request.column);
            column
                .push(cell, request.kind, notation)
                .map_err(|refusal| refusal.of(&self.dialect.names[request.column], cell))?;
        }
        self.batch.rows += 1;
        Ok(())
    }
}
