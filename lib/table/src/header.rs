//! Which record of delimited text names the columns, if any does.

use std::collections::HashSet;

use csv::ByteRecord;
use muster_formats::spelling::folded_name;
use muster_formats::text::decode_cell;

use crate::cell::{self, Cell, Notation};
use crate::names::{position, positional_names};
use crate::records::Records;
use crate::{Heading, Options, Problem};

/// The commonest first.
const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many records may come before the header.
const MAX_TITLE_RECORDS: usize = 32;

/// Whether one of `names` is `expected`, in any spelling.
pub fn mentions(names: &[String], expected: Option<&str>) -> bool {
    let Some(expected) = expected.map(folded_name) else { return false };
    // Each cell of the first rows is asked, and most give themselves away by their first letter.
    let may_be = |name: &&String| {
        name.bytes().next().is_none_or(|first| {
            !first.is_ascii_alphanumeric()
                || !name.is_ascii()
                || expected.as_bytes().first() == Some(&first.to_ascii_lowercase())
        })
    };
    names.iter().filter(may_be).any(|name| folded_name(name) == expected)
}

#[derive(Clone)]
pub struct Header {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// Where the rows start: at 0 if the names are only positions.
    pub end: usize,
}

impl Header {
    /// `None` if the text is empty.
    pub fn of(text: &[u8], options: &Options) -> Result<Option<Self>, Problem> {
        let expected = options.expected_column;
        let records = Self::first_records(text);
        let (Some(first), Some(last)) = (records.first(), records.last()) else { return Ok(None) };
        let positions = Self { names: positional_names(first.names.len()), end: 0, ..*first };
        let is_values = first.is_values() && first.names.len() == last.names.len();
        if options.heading == Heading::Absent {
            return Ok(Some(positions));
        }
        if expected.is_none_or(|name| position(name, last.names.len()).is_none()) {
            let found = Self::find(text, expected);
            let is_absent = !found.as_ref().is_some_and(|found| mentions(&found.names, expected))
                && (options.heading == Heading::Unlikely || options.heading == Heading::Likely && is_values);
            return Ok(if is_absent { Some(positions) } else { found });
        }
        // Any row may hold a small number, so finding the expected one proves nothing.
        let is_full = |record: &&Self| record.names.len() == last.names.len() && record.filled().count() > 1;
        // R quotes its header, and gives the names of rows no cell in it.
        let is_of_r = text.starts_with(b"\"")
            && records
                .get(1)
                .is_some_and(|row| row.names.len() == first.names.len() + 1 && row.values().count() > 1);
        let candidate = records.iter().find(is_full).filter(|_| !is_of_r).unwrap_or(first);
        match options.heading {
            Heading::Present => Ok(Some(candidate.clone())),
            _ if is_values && !(first.is_distinct_integers() && mentions(&first.names, expected)) => {
                Ok(Some(positions))
            }
            _ if candidate.values().next().is_none() || candidate.is_numbering() || candidate.heads(last) => {
                Ok(Some(candidate.clone()))
            }
            _ => Err(Problem::DoubtfulHeader),
        }
    }

    fn new(delimiter: u8, record: &ByteRecord, end: usize) -> Self {
        Self {
            delimiter,
            names: record.iter().map(|name| decode_cell(name).trim().to_owned()).collect(),
            end,
        }
    }

    fn filled(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !cell::is_missing(name.as_bytes()))
    }

    /// The cells that are numbers or booleans.
    fn values(&self) -> impl Iterator<Item = &String> {
        self.filled().filter(|name| is_value(name))
    }

    /// Whether it has a word above one of the values of `row`.
    fn heads(&self, row: &Self) -> bool {
        let is_filled = |cell: &str| !cell::is_missing(cell.as_bytes());
        let mut columns = self.names.iter().zip(&row.names);
        columns.any(|(name, cell)| is_filled(name) && !is_value(name) && is_filled(cell) && is_value(cell))
    }

    fn is_values(&self) -> bool {
        self.values().count() == self.filled().count() && !self.is_numbering()
    }

    /// Whether its numbers are 0, 1, 2, …, which is what pandas calls columns without names.
    fn is_numbering(&self) -> bool {
        self.values().count() > 1 && self.values().enumerate().all(|(index, name)| *name == index.to_string())
    }

    fn is_distinct_integers(&self) -> bool {
        let integers: HashSet<u64> = self.names.iter().filter_map(|name| name.parse().ok()).collect();
        integers.len() == self.names.len()
    }

    /// The first records that say something, under the delimiter that divides them most evenly.
    fn first_records(text: &[u8]) -> Vec<Self> {
        let under = |delimiter: u8| {
            let all = Records { text, delimiter };
            let first = all.leading().take(MAX_TITLE_RECORDS + 1);
            Vec::from_iter(first.map(|(record, end)| Self::new(delimiter, &record, end)))
        };
        let evenness = |records: &Vec<Self>| {
            let last = records.last()?;
            let alike = records.iter().filter(|record| record.names.len() == last.names.len()).count();
            Some(if last.names.len() > 1 { (alike, last.values().count()) } else { (0, 0) })
        };
        // Of equals the last wins. `1,5;2,5` is two numbers, and one column has no delimiter but the comma.
        let best = DELIMITERS.into_iter().map(under).max_by_key(evenness);
        best.filter(|records| evenness(records) > Some((0, 0))).unwrap_or_else(|| under(b','))
    }

    /// Of the first records under each delimiter, the first that is most like a header.
    fn find(text: &[u8], expected: Option<&str>) -> Option<Self> {
        let mut best = None;
        let mut best_score = (0, false, 0);
        for delimiter in DELIMITERS {
            for (record, end) in (Records { text, delimiter }).parsed().take(MAX_TITLE_RECORDS) {
                let header = Self::new(delimiter, &record, end);
                let score = likelihood(&header.names, expected);
                if score > best_score {
                    best_score = score;
                    best = Some(header);
                }
            }
        }
        if best_score.0 == 0 { Self::divided_by_spaces(text, expected).or(best) } else { best }
    }

    /// The first record, if spaces divide it and the rows below it, as they do in R's `write.table`.
    fn divided_by_spaces(text: &[u8], expected: Option<&str>) -> Option<Self> {
        let records = Records { text, delimiter: b' ' };
        let mut records = records.parsed();
        let header = records.next().map(|(record, end)| Self::new(b' ', &record, end))?;
        let width = header.names.len();
        let fits = (width..=width + 1).contains(&records.next()?.0.len());
        let is_plain =
            text.starts_with(b"\"") || !text[..header.end].iter().any(|byte| DELIMITERS.contains(byte));
        (fits && is_plain && mentions(&header.names, expected)).then_some(header)
    }
}

/// Ranks records as headers. Best is the widest that names the expected column, and is neither a title of one cell
/// nor a row that holds that name among its values.
/// If none names it, the error should list the names of the one with the most words.
fn likelihood(names: &[String], expected: Option<&str>) -> (usize, bool, usize) {
    let filled = names.iter().filter(|name| !name.is_empty());
    if mentions(names, expected) {
        (filled.clone().take(2).count(), !filled.clone().any(|name| is_value(name)), names.len())
    } else {
        (0, false, filled.map(|name| if name.contains(char::is_alphabetic) { 4 } else { 1 }).sum())
    }
}

fn is_value(cell: &str) -> bool {
    Notation::Unknown.read(cell.as_bytes()) != Cell::Word || cell::boolean(cell.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Heading::{Absent, Likely, Present, Unlikely};

    #[test]
    fn tells_a_header_from_a_first_row_or_says_that_it_cannot() {
        for (text, expected, heading, names) in [
            ("1,0.5,0\n0,0.25,3\n", "0", Likely, "x0 x1 x2"),
            ("1,5;2,5\n3,5;4\n", "-1", Likely, "x0 x1"),
            ("7,NA,7\n0,1,3\n", "x2", Likely, "x0 x1 x2"),
            ("Sales\na,b\n0,5\n", "0", Likely, "a b"),
            ("0,1,2\n0.5,2,1e-3\n", "2", Likely, "0 1 2"),
            ("2020,2021\n5,6\n", "2021", Likely, "2020 2021"),
            ("id,1,5\n7,2,2\n", "1", Likely, "id 1 5"),
            ("5,0,3\n1,1,1\n", "0", Likely, "?"),
            ("red,5\nblue,6\n", "1", Likely, "?"),
            ("red,5\nblue,1\n", "1", Present, "red 5"),
            ("red,5\nblue,6\n", "1", Absent, "x0 x1"),
            ("red,5\nblue,6\n", "x0", Unlikely, "x0 x1"),
            ("x1,x0\nblue,6\n", "x0", Unlikely, "x1 x0"),
        ] {
            let options = Options { expected_column: Some(expected), heading, ..Options::default() };
            let found = Header::of(text.as_bytes(), &options).map(|header| header.unwrap().names.join(" "));
            assert_eq!(found.as_deref().unwrap_or("?"), names, "{text}");
        }
    }
}
