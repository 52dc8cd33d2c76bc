//! How a file of text is laid out, judged from its start.

use std::collections::HashSet;

use csv::ByteRecord;
use muster_formats::text::{decode_cell, without_mark};

use crate::amount::Amount;
use crate::cell::{Cell, DecimalMark, Notation, is_blank};
use crate::fields::Expected;
use crate::header::{Header, mentions};
use crate::records::{LINES, Records};
use crate::{Fields, Options, Problem, objects};

/// What names a file's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Header,
    Positions,
    /// The fields of JSON lines.
    Objects,
}

#[derive(Clone, Debug)]
pub struct Dialect {
    pub layout: Layout,
    pub delimiter: u8,
    pub notation: Notation,
    pub names: Vec<String>,
    /// The cells of each row: more than the names if rows end in a delimiter.
    pub width: usize,
    /// The cells that the header has room for. Those beyond must be empty.
    pub header_width: usize,
    /// The offset of the first row.
    pub body: usize,
    pub keeps_blank_rows: bool,
    pub allows_labels: bool,
    pub expected: Expected,
}

impl Dialect {
    pub fn sniff(head: &[u8], options: &Options) -> Result<Self, Problem> {
        let text = without_mark(head);
        let start = head.len() - text.len();
        let empty = Self {
            layout: Layout::Header,
            delimiter: b',',
            notation: Notation::of_typed(options.decimal),
            names: Vec::new(),
            width: 0,
            header_width: 0,
            body: head.len(),
            keeps_blank_rows: options.keeps_blank_rows,
            allows_labels: options.allows_labels,
            expected: Expected::default(),
        };
        if objects::start_in_array(text) {
            return Err(Problem::Foreign("a JSON array"));
        }
        if objects::start(text) {
            let expected = Expected::of(options);
            return Ok(Self { layout: Layout::Objects, delimiter: LINES, body: start, expected, ..empty });
        }
        let Some(Header { delimiter, mut names, end }) = Header::of(text, options)? else { return Ok(empty) };
        let end = end + usize::from(end > 0 && text[end - 1..].starts_with(b"\r\n"));
        let body = Records { text: &text[end..], delimiter };
        let rows = first_rows(body);
        if end > 0 && has_row_names(body, &rows, names.len()) {
            names.insert(0, String::new());
        }
        let header_width = names.len();
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let fits = |row: &&ByteRecord| row.len() >= names.len() && is_blank(row.iter().skip(header_width));
        let width = rows.first().filter(fits).map_or(header_width, |row| row.len());
        let notation = options.decimal.map_or_else(|| notation_of(body), Notation::Stated);
        let layout = if end == 0 { Layout::Positions } else { Layout::Header };
        Ok(Self { layout, delimiter, notation, names, width, header_width, body: start + end, ..empty })
    }

    /// Makes the fields of consecutive `parts` the columns of JSON lines.
    pub fn set_fields(&mut self, parts: Vec<Fields>) {
        self.names = self.expected.columns(parts);
        self.width = self.names.len();
    }

    /// The rows of a file that starts with `text`.
    pub fn body_of<'a>(&self, text: &'a [u8]) -> Records<'a> {
        Records { text: &text[self.body..], delimiter: self.delimiter }
    }

    /// Whether text that may go on holds a whole row, below names that are unlikely to be a title.
    pub fn is_settled_by(head: &[u8], options: &Options) -> bool {
        let Ok(dialect) = Self::sniff(head, options) else { return false };
        let complete = dialect.body_of(head).complete();
        if dialect.layout == Layout::Objects {
            return !complete.text.trim_ascii().is_empty();
        }
        let is_named = mentions(&dialect.names, options.expected_column);
        match first_rows(complete).first() {
            Some(row) => {
                dialect.layout == Layout::Positions
                    || is_named
                    || dialect.names.len() > 1 && row.len() == dialect.width
            }
            None => {
                let has_blank_row =
                    complete.text.contains(if dialect.width > 1 { &dialect.delimiter } else { &b'\n' });
                is_named && dialect.keeps_blank_rows && has_blank_row
            }
        }
    }
}

fn first_rows(body: Records) -> Vec<ByteRecord> {
    const ROWS: usize = 32;
    body.leading().map(|(row, _)| row).take(ROWS).collect()
}

/// Whether each of the first `rows` starts with a name that the header has no cell for, as R writes them.
fn has_row_names(body: Records, rows: &[ByteRecord], header_width: usize) -> bool {
    /// Fewer rows may each hold a stray delimiter by chance.
    const TELLING_ROWS: usize = 3;
    let mut seen = HashSet::new();
    let mut is_new_name = |name: &[u8]| {
        let is_amount =
            matches!(Notation::TYPED.read(name), Cell::Number(_)) && !name.iter().all(u8::is_ascii_digit);
        !name.is_empty() && !is_amount && seen.insert(name.to_vec())
    };
    rows.iter().all(|row| row.len() == header_width + 1 && is_new_name(row[0].trim_ascii()))
        && rows.iter().any(|row| !row[header_width].trim_ascii().is_empty())
        && (rows.len() >= TELLING_ROWS || body.text.starts_with(b"\""))
}

pub fn notation_of(body: Records) -> Notation {
    /// Enough cells to settle it.
    const PROOFS: usize = 200;
    // Without quotes, no cell of a file that is divided by commas can hold one.
    if body.delimiter == b',' && memchr::memchr(b'"', body.text).is_none() {
        return Notation::Seen(DecimalMark::Point);
    }
    // The proofs of each mark: by bare numbers, and by amounts.
    let (mut bare, mut dressed, mut has_bare_point) = ([0; 2], [0; 2], false);
    // The last record of a file's head may be cut short.
    for row in body.complete().parser().byte_records().flatten() {
        for cell in
            row.iter().map(<[u8]>::trim_ascii).filter(|cell| cell.iter().any(|byte| b".,".contains(byte)))
        {
            has_bare_point |= Notation::TYPED.plain(cell).is_some();
            let in_amount = || DecimalMark::proved_by(Amount::parse(&decode_cell(cell))?.digits.as_bytes());
            if let Some(mark) = DecimalMark::proved_by(cell) {
                bare[mark as usize] += 1;
            } else if let Some(mark) = in_amount() {
                dressed[mark as usize] += 1;
            }
        }
        if bare.iter().chain(&dressed).sum::<usize>() >= PROOFS {
            break;
        }
    }
    // Semicolons are the delimiter of the countries that write a thousand as 1.000. Elsewhere that is most likely
    // one, whatever mark some money was pasted in with.
    let is_continental = body.delimiter == b';';
    match (bare[0] + dressed[0], bare[1] + if has_bare_point && !is_continental { 0 } else { dressed[1] }) {
        (0, 0) if is_continental => Notation::Unknown,
        (1.., 0) => Notation::Proved(DecimalMark::Point),
        (0, 1..) if is_continental => Notation::Proved(DecimalMark::Comma),
        (points, commas) if commas > points => Notation::Seen(DecimalMark::Comma),
        _ => Notation::Seen(DecimalMark::Point),
    }
}
