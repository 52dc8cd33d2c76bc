//! Parses a run of records into columns. Runs are independent, so threads take one each.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;

use super::cell::{self, Cell};
use super::dialect::{Dialect, is_blank};
use super::error::Fault;
use super::records::Records;
use super::{Kind, MAX_FINITE, Problem, Request};

/// The text that one thread parses at a time.
const CHUNK_BYTES: usize = 1 << 20;
/// How much of a cell an error quotes.
const QUOTED_LETTERS: usize = 60;

/// Consecutive rows, a column per request.
pub struct Batch {
    pub rows: usize,
    pub columns: Vec<Column>,
}

#[derive(Default)]
pub struct Column {
    /// Per row a number, the index of a word, or NaN for a missing cell.
    pub values: Vec<f64>,
    /// Each different word with its count.
    pub words: Vec<(String, u64)>,
    pub numbers: u64,
    word_indices: HashMap<Box<[u8]>, usize>,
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
    let batches: Vec<_> = records.chunks(range, CHUNK_BYTES)?.into_par_iter().map(parse_chunk).collect();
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
        let column = |_| Column { values: Vec::with_capacity(rows), ..Column::default() };
        Self { dialect, requests, batch: Batch { rows: 0, columns: requests.iter().map(column).collect() } }
    }

    fn run(mut self, text: &[u8]) -> Result<Batch, Fault> {
        match memchr::memchr(b'"', text) {
            Some(_) => self.read_quoted(text)?,
            None => self.read_plain(text)?,
        }
        self.batch.columns.iter_mut().for_each(|column| column.word_indices = HashMap::new());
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
        for end in memchr::memchr3_iter(delimiter, b'\n', b'\r', text).chain([text.len()]) {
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
        let Dialect { delimiter, width: expected, .. } = *self.dialect;
        if width != expected {
            return Err(Problem::Ragged { found: width, expected, delimiter: delimiter as char });
        }
        for (request, column) in self.requests.iter().zip(&mut self.batch.columns) {
            let value = column.read(cell(request.column), *request, self.dialect)?;
            column.values.push(value);
        }
        self.batch.rows += 1;
        Ok(())
    }
}

impl Column {
    #[inline]
    fn read(&mut self, raw: &[u8], request: Request, dialect: &Dialect) -> Result<f64, Problem> {
        let cell = raw.trim_ascii();
        let meaning = match request.kind {
            Kind::Verbatim => return Ok(self.count_word(raw)),
            Kind::Word if cell::is_missing(cell) => Cell::Missing,
            Kind::Word => Cell::Word,
            Kind::Unknown | Kind::Number | Kind::Finite => dialect.notation.read(cell),
        };
        match (meaning, request.kind) {
            (Cell::Number(number), kind) if kind != Kind::Finite || number.abs() <= MAX_FINITE => {
                self.numbers += 1;
                Ok(number)
            }
            (Cell::Missing, _) => Ok(f64::NAN),
            (Cell::Word | Cell::Ambiguous, Kind::Unknown | Kind::Word) => Ok(self.count_word(cell)),
            _ => Err(refusal(meaning, &dialect.names[request.column], cell)),
        }
    }

    fn count_word(&mut self, cell: &[u8]) -> f64 {
        let index = self.word_indices.get(cell).copied().unwrap_or_else(|| {
            self.word_indices.insert(cell.into(), self.words.len());
            self.words.push((cell::decode(cell).into_owned(), 0));
            self.words.len() - 1
        });
        self.words[index].1 += 1;
        index as f64
    }
}

#[cold]
fn refusal(meaning: Cell, column: &str, cell: &[u8]) -> Problem {
    let (column, cell) = (column.to_owned(), cell::decode(cell).chars().take(QUOTED_LETTERS).collect());
    match meaning {
        Cell::Number(_) => Problem::NotFinite { column, cell },
        Cell::Ambiguous => Problem::AmbiguousNumber { column, cell },
        Cell::Word | Cell::Missing => Problem::NotANumber { column, cell },
    }
}
