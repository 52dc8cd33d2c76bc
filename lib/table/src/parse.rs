//! Parses a run of records into columns. Runs are independent, so threads take one each.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use crate::cell::{Notation, is_blank};
use crate::cell_ends::CellEnds;
use crate::column::Column;
use crate::dialect::{Dialect, Layout};
use crate::error::{Fault, count_lines};
use crate::fields::Matcher;
use crate::limits::MAX_RECORD_BYTES;
use crate::objects::{self, Value};
use crate::records::Records;
use crate::table::Batch;
use crate::{Problem, Request, Table, quotes};

/// The least and the most text that one thread parses at a time.
const CHUNK_BYTES: RangeInclusive<usize> = 1 << 16..=1 << 20;
/// Chunks for each thread, so that all end at about the same time.
const CHUNKS_PER_THREAD: usize = 8;
/// The least text in a chunk for each column, whose upkeep would otherwise outweigh its cells in a wide table.
pub const COLUMN_BYTES: usize = 256;

/// Parses the whole records in `range`. Of several faults, the first is returned.
pub fn parse(
    records: Records,
    range: Range<usize>,
    dialect: &Dialect,
    requests: &[Request],
) -> Result<Table, Fault> {
    let parse_chunk = |chunk: Range<usize>| {
        let text = &records.text[chunk.clone()];
        Parser::new(dialect, requests, text).run(text).map_err(|fault| fault.after(chunk.start))
    };
    let length = range.len() / (CHUNKS_PER_THREAD * rayon::current_num_threads());
    let length = length.clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end());
    let chunks = records.chunks(range, length.max(COLUMN_BYTES * dialect.width).min(MAX_RECORD_BYTES / 2))?;
    let batches: Vec<_> = chunks.into_par_iter().map(parse_chunk).collect();
    Ok(Table::of_batches(batches.into_iter().collect::<Result<_, _>>()?, requests.len()))
}

struct Parser<'a> {
    dialect: &'a Dialect,
    requests: &'a [Request],
    batch: Batch,
}

impl<'a> Parser<'a> {
    fn new(dialect: &'a Dialect, requests: &'a [Request], text: &[u8]) -> Self {
        // A row takes a line, and a byte for each cell.
        let rows = (count_lines(text) as usize).min(text.len() / dialect.width.max(1)) + 1;
        let column = |_| Column::new(rows, dialect.allows_labels);
        Self { dialect, requests, batch: Batch::new(0, requests.iter().map(column).collect()) }
    }

    fn run(mut self, text: &[u8]) -> Result<Batch, Fault> {
        if self.dialect.layout == Layout::Objects {
            self.read_objects(text)?;
        } else if memchr::memchr(b'"', text).is_some() {
            self.read_quoted(text)?;
        } else {
            self.read_plain(text)?;
        }
        self.batch.columns.iter_mut().for_each(Column::finish);
        Ok(self.batch)
    }

    fn read_objects(&mut self, text: &[u8]) -> Result<(), Fault> {
        let Self { dialect: Dialect { names, expected, notation, .. }, requests, batch } = self;
        let mut matcher = Matcher::new(names, expected, requests);
        let mut row = vec![None; names.len()];
        let mut unread = Vec::new();
        for (offset, line) in objects::all_lines(text) {
            // An empty line that must be a row is refused below, as no object.
            if line.is_empty() && (offset == text.len() || !expected.needs_a_feature) {
                batch.first_empty_line =
                    batch.first_empty_line.or((offset < text.len()).then_some(batch.rows));
                continue;
            }
            row.fill(None);
            unread.clear();
            let mut next = 0;
            let place = |name, value| {
                let name: Cow<[u8]> = name;
                let exact = matcher.exactly(&name, next);
                let column = exact.or_else(|| matcher.loosely(&name));
                next = column.map_or(next, |column| column + 1);
                match column.filter(|&column| matcher.is_requested(column)) {
                    Some(column) if exact.is_some() || row[column].is_none() => row[column] = Some(value),
                    Some(_) => {}
                    None => unread.push(name),
                }
            };
            objects::fields(line, place).map_err(|problem| Fault { offset, problem })?;
            if !unread.is_empty() && row[..expected.features].iter().any(Option::is_none) {
                let checked =
                    matcher.check(unread.iter().map(|name| &**name), |feature| row[feature].is_none());
                checked.map_err(|problem| Fault { offset, problem })?;
            }
            if expected.needs_a_feature && row[..expected.features].iter().all(Option::is_none) {
                return Err(Fault { offset, problem: Problem::NoFeature(names[0].clone()) });
            }
            for (request, column) in requests.iter().zip(&mut batch.columns) {
                let (text, is_string) = row[request.column]
                    .as_ref()
                    .map_or((&[][..], false), |value: &Value| (&value.text, value.is_string));
                let pushed = match is_string && !text.trim_ascii().is_empty() {
                    true => column.push_string(text, request.kind, *notation),
                    false => column.push(text, request.kind, Notation::TYPED),
                };
                pushed
                    .map_err(|refusal| Fault { offset, problem: refusal.of(&names[request.column], text) })?;
            }
            batch.rows += 1;
        }
        Ok(())
    }

    fn read_quoted(&mut self, text: &[u8]) -> Result<(), Fault> {
        let records = Records { text, delimiter: self.dialect.delimiter };
        let mut parser = records.parser();
        let mut record = csv::ByteRecord::new();
        let mut start = 0;
        loop {
            // The parser passes over empty lines.
            let offset = start + text[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            (start..offset).filter(|&end| ends_blank_line(text, end)).for_each(|_| self.push_blank(1));
            if !parser.read_byte_record(&mut record).expect("rows of any length can be read from memory") {
                return Ok(());
            }
            start = parser.position().byte() as usize;
            let written = &text[offset..start];
            if memchr::memchr(b'\n', record.as_slice()).is_some()
                && let Some(quote) = quotes::stray(written, &record, self.dialect)
            {
                let problem = Problem::StrayQuote(count_lines(written[quote..].trim_ascii_end()));
                return Err(Fault { offset: offset + quote, problem });
            }
            if !is_blank(record.iter()) || self.dialect.width == 1 && written.starts_with(b"\"") {
                self.push_row(record.len(), |index| &record[index])
                    .map_err(|problem| Fault { offset, problem })?;
            } else if record.len() > 1 || ends_blank_line(text, start - 1) {
                self.push_blank(record.len());
            }
        }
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
                } else if cells.len() > 1 || ends_blank_line(text, end) {
                    self.push_blank(cells.len());
                }
                cells.clear();
                offset = start;
            }
        }
        Ok(())
    }

    fn push_row<'c>(&mut self, width: usize, cell: impl Fn(usize) -> &'c [u8]) -> Result<(), Problem> {
        let Dialect { delimiter, width: expected, header_width: named, notation, .. } = *self.dialect;
        if width != expected {
            return Err(Problem::Ragged { found: width, expected, delimiter: delimiter as char });
        }
        if width > named && !is_blank((named..width).map(&cell)) {
            return Err(Problem::Ragged { found: width, expected: named, delimiter: delimiter as char });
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

    /// An empty line is a row only where a row is one cell.
    #[cold]
    fn push_blank(&mut self, cells: usize) {
        if cells == 1 && self.dialect.width != 1 {
            self.batch.first_empty_line.get_or_insert(self.batch.rows);
        } else if self.dialect.keeps_blank_rows {
            self.push_row(self.dialect.width, |_| b"").expect("any cell may be empty");
        }
    }
}

/// Whether a line ends at `end` that holds nothing.
fn ends_blank_line(text: &[u8], end: usize) -> bool {
    text.get(end) == Some(&b'\n')
        && text[..end].iter().rev().take_while(|&&byte| byte != b'\n').all(u8::is_ascii_whitespace)
}
