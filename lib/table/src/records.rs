//! Where records start and end, so that ranks and threads can split text without parsing it.
//!
//! A line starts either a record or the middle of a quoted cell. Which, depends on all the text before it,
//! so each rank works out the effect of its own lines for both cases, and the ranks then chain the effects.
//! Quotes count as they do for the `csv` crate: only at the start of a cell, so `5" pipe` opens nothing.

use std::ops::Range;

use csv::ByteRecord;
use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::cell::is_blank;
use crate::error::Fault;
use crate::limits::MAX_RECORD_BYTES;

/// The delimiter of JSON lines.
pub const LINES: u8 = b'\n';

/// Whether some lines end inside a quoted cell: if they start outside one, and if they start inside.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Crossing([bool; 2]);

/// Delimited text that starts with a record.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub text: &'a [u8],
    /// [`LINES`] if each line is a record, whatever quotes it holds.
    pub delimiter: u8,
}

impl Records<'_> {
    /// The records of `rank`. `exchange` gives every rank's crossing in return for this one's.
    pub fn share(
        self,
        rank: usize,
        size: usize,
        exchange: impl FnOnce(Crossing) -> Vec<Crossing>,
    ) -> Range<usize> {
        if size == 1 {
            return 0..self.text.len();
        }
        let cut = |rank: usize| self.line_start(self.text.len() * rank / size);
        let own = Self { text: &self.text[cut(rank)..cut(rank + 1)], ..self };
        let ends_inside =
            |start: Option<usize>| start.is_none_or(|start| own.open_quote(start, own.text.len()).is_some());
        let crossings = exchange(Crossing([ends_inside(Some(0)), ends_inside(own.after_quoted(0))]));
        let record_start = |rank: usize| {
            let inside =
                crossings[..rank].iter().fold(false, |inside, crossing| crossing.0[usize::from(inside)]);
            if !inside {
                return cut(rank);
            }
            self.after_quoted(cut(rank))
                .and_then(|after| self.record_end(after).ok())
                .unwrap_or(self.text.len())
        };
        record_start(rank)..record_start(rank + 1)
    }

    /// Splits `range` into runs of whole records, of about `length` bytes each, which is less than a record may be.
    pub(crate) fn chunks(self, range: Range<usize>, length: usize) -> Result<Vec<Range<usize>>, Fault> {
        let within = Self { text: &self.text[..range.end], ..self };
        let mut chunks = Vec::new();
        let mut start = range.start;
        while start < range.end {
            let cut = within.line_start((start + length).min(range.end));
            let end = match within.open_quote(start, cut) {
                None => cut,
                Some(quote) => within
                    .record_end(quote)
                    .map_err(|offset| Fault { offset, problem: Problem::OpenQuote })?,
            };
            if end - start > MAX_RECORD_BYTES {
                // Only the last record can be longer than `length`.
                let offset =
                    start + Self { text: &self.text[start..start + length], ..self }.complete_length();
                if self.text[offset..end].trim_ascii_end().len() > MAX_RECORD_BYTES {
                    return Err(Fault { offset, problem: Problem::LongRecord });
                }
            }
            chunks.push(start..end);
            start = end;
        }
        Ok(chunks)
    }

    /// The whole records at the start of text that may go on.
    pub fn complete(self) -> Self {
        Self { text: &self.text[..self.complete_length()], ..self }
    }

    /// The length of the whole records at the start of text that may go on.
    pub fn complete_length(self) -> usize {
        let after_last_line =
            |range: Range<usize>| Some(range.start + memchr::memrchr(b'\n', &self.text[range])? + 1);
        let end = after_last_line(0..self.text.len()).unwrap_or(0);
        let Some(open) = self.open_quote(0, end) else { return end };
        let (mut complete, mut outside) = (0, 0);
        for cell in (Self { text: &self.text[..open], ..self }).quoted_cells() {
            complete = after_last_line(outside..cell.start).unwrap_or(complete);
            outside = cell.end;
        }
        after_last_line(outside..open).unwrap_or(complete)
    }

    /// Where each quoted cell lies, with its quotes.
    pub fn quoted_cells(self) -> impl Iterator<Item = Range<usize>> + Clone {
        let next = move |from: usize| {
            let quotes = memchr::memchr_iter(b'"', &self.text[from..]);
            let quote = quotes.map(|offset| from + offset).find(|&quote| self.opens(quote))?;
            Some(quote..self.after_quoted(quote + 1)?)
        };
        std::iter::successors(next(0), move |cell| next(cell.end))
    }

    /// The start of the first line at or after `at`.
    fn line_start(self, at: usize) -> usize {
        let Some(before) = at.checked_sub(1) else { return 0 };
        memchr(b'\n', &self.text[before..]).map_or(self.text.len(), |newline| at + newline)
    }

    /// The end of the record in which `at` lies outside quotes, or else the quote that never closes.
    fn record_end(self, mut at: usize) -> Result<usize, usize> {
        while let Some(found) = memchr2(b'\n', b'"', &self.text[at..]).map(|offset| at + offset) {
            at = match self.text[found] {
                b'\n' => return Ok(found + 1),
                _ if self.opens(found) => self.after_quoted(found + 1).ok_or(found)?,
                _ => found + 1,
            };
        }
        Ok(self.text.len())
    }

    /// The quote that is still open at `end`, given that `at` lies outside quotes.
    fn open_quote(self, mut at: usize, end: usize) -> Option<usize> {
        if self.delimiter == LINES {
            return None;
        }
        let within = Self { text: &self.text[..end], ..self };
        loop {
            let quote = at + memchr(b'"', &within.text[at..])?;
            at = quote + 1;
            if self.opens(quote) {
                let Some(after) = within.after_quoted(at) else { return Some(quote) };
                at = after;
            }
        }
    }

    fn opens(self, quote: usize) -> bool {
        quote == 0 || [self.delimiter, b'\n', b'\r'].contains(&self.text[quote - 1])
    }

    /// The position after the quote that closes the cell in which `at` lies.
    fn after_quoted(self, mut at: usize) -> Option<usize> {
        loop {
            at += memchr(b'"', &self.text[at..])? + 1;
            if self.text.get(at) != Some(&b'"') {
                return Some(at);
            }
            at += 1;
        }
    }

    /// Each record, with the offset of its end.
    pub fn parsed(&self) -> impl Iterator<Item = (ByteRecord, usize)> {
        let mut records = self.parser().into_byte_records();
        std::iter::from_fn(move || Some((records.next()?.ok()?, records.reader().position().byte() as usize)))
    }

    /// Those of a file's head that say something. The last may be cut short, so it counts only alone.
    pub fn leading(&self) -> impl Iterator<Item = (ByteRecord, usize)> {
        let filled = self.parsed().filter(|(record, _)| !is_blank(record.iter())).enumerate();
        let is_whole = |end| end < self.text.len() || self.text.ends_with(b"\n");
        filled
            .filter_map(move |(index, (record, end))| (index == 0 || is_whole(end)).then_some((record, end)))
    }

    /// A parser of these records that takes rows of any length.
    pub fn parser(&self) -> csv::Reader<&[u8]> {
        csv::ReaderBuilder::new()
            .delimiter(self.delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn parse(text: &[u8]) -> Vec<ByteRecord> {
        Records { text, delimiter: b',' }.parser().byte_records().map(Result::unwrap).collect()
    }

    fn shares(records: Records, size: usize) -> Vec<Range<usize>> {
        let mut crossings = Vec::new();
        for rank in 0..size {
            records.share(rank, size, |crossing| {
                crossings.push(crossing);
                vec![crossing; size]
            });
        }
        (0..size).map(|rank| records.share(rank, size, |_| crossings.clone())).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_split_parses_as_the_whole_does(text in "[a,\"\n\r]{0,40}", size in 1..7usize, length in 1..9usize) {
            let records = Records { text: text.as_bytes(), delimiter: b',' };
            let chunks: Result<Vec<_>, _> = shares(records, size).into_iter().map(|share| records.chunks(share, length)).collect();
            let is_open = records.open_quote(0, text.len()).is_some();
            prop_assert_eq!(chunks.is_err(), is_open);
            if let Ok(chunks) = chunks {
                let parts: Vec<_> = chunks.concat().into_iter().flat_map(|chunk| parse(&records.text[chunk])).collect();
                prop_assert_eq!(parts, parse(records.text));
            }
            let (complete, rest) = records.text.split_at(records.complete_length());
            prop_assert_eq!([parse(complete), parse(rest)].concat(), parse(records.text));
        }
    }
}
