//! Delimited text and JSON lines: one rank's share of them, or all of them batch by batch.

use std::ops::Range;

use muster_formats::bytes::Bytes;

use crate::cell::Notation;
use crate::dialect::{Dialect, Layout, notation_of};
use crate::error::{Fault, count_lines};
use crate::input::Input;
use crate::limits::{HEAD_BYTES, MAX_COLUMNS, MAX_RECORD_BYTES};
use crate::parse::{COLUMN_BYTES, parse};
use crate::records::Records;
use crate::share::Portion;
use crate::{Error, Fields, Options, Problem, Request, Share, Table, objects};

/// The text in one batch, unless the table is so wide that it needs more.
const BATCH_BYTES: usize = 4 << 20;
/// About the text of one cell.
pub const CELL_BYTES: u64 = 6;

pub struct Text {
    pub dialect: Dialect,
    input: Input,
    /// The expected fields of JSON lines that the first lines lack.
    pub unseen_fields: Vec<String>,
}

impl Text {
    pub fn new(input: Input, options: &Options) -> Result<Self, Problem> {
        if input.head.len() > MAX_RECORD_BYTES + 1 && !input.head[..MAX_RECORD_BYTES + 2].contains(&b'\n') {
            return Err(Problem::LongRecord);
        }
        let mut dialect = Dialect::sniff(&input.head, options)?;
        if dialect.body >= HEAD_BYTES {
            return Err(Problem::LongHeader);
        }
        if dialect.names.len() > MAX_COLUMNS {
            return Err(Problem::TooWide(dialect.names.len()));
        }
        let mut unseen_fields = Vec::new();
        if dialect.layout == Layout::Objects {
            let (fields, _) = objects::names(dialect.body_of(&input.head).text);
            unseen_fields = dialect.expected.lacking_in(&fields);
            dialect.set_fields(vec![fields]);
        }
        Ok(Self { dialect, input, unseen_fields })
    }

    pub fn fields_in_share(&mut self, file: &str, rank: usize, size: usize) -> Result<Fields, Error> {
        let mapped = self.input.load_text().map_err(Error::in_file(file))?;
        let all = mapped.as_deref().unwrap_or(&self.input.head);
        let body = self.dialect.body_of(all);
        let share = body.share(rank, size, |own| vec![own; size]);
        match objects::names(&body.text[share.clone()]) {
            (_, Some(fault)) => Err(fault.after(self.dialect.body + share.start).located(file, all, 1)),
            (names, None) => Ok(names),
        }
    }

    /// What reads the whole records that `pick` takes from all.
    pub fn share(self, file: String, pick: impl FnOnce(Records) -> Range<usize>) -> Result<Share, Error> {
        let Self { dialect, mut input, .. } = self;
        let all = input.load_text().map_err(Error::in_file(&file))?.unwrap_or(Bytes::Owned(input.head));
        let share = pick(dialect.body_of(&all));
        Ok(Share::new(share.len() as u64 / CELL_BYTES, move |requests, portion, visit| {
            let (body, mut start) = (dialect.body_of(&all), share.start);
            loop {
                let rest = &body.text[start..share.end];
                let length = BATCH_BYTES.max(COLUMN_BYTES * dialect.width);
                let whole_records = rest.get(..length).filter(|_| portion == Portion::Pieces);
                let length = whole_records.map(|text| Records { text, ..body }.complete_length());
                // After a record that is longer than a piece, so is the piece.
                let end = start + length.filter(|&length| length > 0).unwrap_or(rest.len());
                let table = parse(body, start..end, &dialect, requests);
                visit(table.map_err(|fault| fault.after(dialect.body).located(&file, &all, 1))?);
                all.release();
                if end == share.end {
                    return Ok(());
                }
                start = end;
            }
        }))
    }

    pub fn batches(
        mut self,
        file: String,
        requests: Vec<Request>,
    ) -> impl Iterator<Item = Result<Table, Error>> {
        let mut line = 1 + count_lines(self.input.head.drain(..self.dialect.body).as_slice());
        std::iter::from_fn(move || self.next_batch(&file, &mut line, &requests).transpose())
    }

    /// The input's head starts with a record, which is on `line`.
    fn next_batch(
        &mut self,
        file: &str,
        line: &mut u64,
        requests: &[Request],
    ) -> Result<Option<Table>, Error> {
        let Self { dialect, input, .. } = self;
        let delimiter = dialect.delimiter;
        let complete = |input: &Input| Records { text: &input.head, delimiter }.complete_length();
        // The writer of a live pipe may send nothing more until the rows of its head are answered.
        if !input.has_ended && (!input.is_live() || complete(input) == 0) {
            let wanted = BATCH_BYTES.max(COLUMN_BYTES * dialect.width).min(MAX_RECORD_BYTES);
            input.read_more(wanted, 0).map_err(Error::in_file(file))?;
        }
        if input.head.is_empty() {
            return Ok(None);
        }
        let records = Records { text: &input.head, delimiter };
        let length = if input.has_ended { records.text.len() } else { complete(input) };
        if input.is_live() && dialect.notation == Notation::Unknown {
            // Its head may have been one row.
            dialect.notation = notation_of(records);
        }
        let table = if records.text.len() - length > MAX_RECORD_BYTES + 1 {
            Err(Fault { offset: length, problem: Problem::LongRecord })
        } else {
            parse(records, 0..length, dialect, requests)
        };
        let table = table.map_err(|fault| fault.located(file, records.text, *line))?;
        *line += count_lines(input.head.drain(..length).as_slice());
        Ok(Some(table))
    }
}
