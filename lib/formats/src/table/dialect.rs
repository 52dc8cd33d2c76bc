//! How a file of text is laid out, judged from its start.

use csv::ByteRecord;

use super::cell::{DecimalMark, Notation};
use super::header::{Header, mentions};
use super::records::{LINES, Records};
use super::{Options, Problem, objects};

const BOM: &[u8] = "\u{feff}".as_bytes();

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
    /// The offset of the first row.
    pub body: usize,
}

impl Dialect {
    pub fn sniff(head: &[u8], options: &Options) -> Result<Self, Problem> {
        let text = head.strip_prefix(BOM).unwrap_or(head);
        let start = head.len() - text.len();
        let (layout, delimiter, notation) = (Layout::Objects, LINES, Notation::of_typed(options.decimal));
        if objects::start_in_array(text) {
            return Err(Problem::Foreign("a JSON array"));
        }
        if objects::start(text) {
            let (names, _) = objects::names(text);
            return Ok(Self { layout, delimiter, notation, width: names.len(), names, body: start });
        }
        let Some(Header { delimiter, mut names, end }) = Header::of(text, options)? else {
            let (layout, delimiter) = (Layout::Header, b',');
            return Ok(Self { layout, delimiter, notation, names: Vec::new(), width: 0, body: head.len() });
        };
        let header_width = names.len();
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let body = Records { text: &text[end..], delimiter };
        let fits = |row: &ByteRecord| {
            row.len() >= names.len() && row.iter().skip(header_width).all(|cell| cell.trim_ascii().is_empty())
        };
        let width = first_row(body).filter(fits).map_or(header_width, |row| row.len());
        let notation = options.decimal.map_or_else(|| notation_of(body), Notation::Stated);
        let layout = if end == 0 { Layout::Positions } else { Layout::Header };
        Ok(Self { layout, delimiter, notation, names, width, body: start + end })
    }

    /// Whether text that may go on holds a whole row, below names that are unlikely to be a title.
    pub fn is_settled_by(head: &[u8], options: &Options) -> bool {
        let Ok(dialect) = Self::sniff(head, options) else { return false };
        let body = Records { text: &head[dialect.body..], delimiter: dialect.delimiter };
        let complete = Records { text: &body.text[..body.complete_length()], ..body };
        if dialect.layout == Layout::Objects {
            return !complete.text.trim_ascii().is_empty();
        }
        first_row(complete).is_some_and(|row| {
            dialect.layout == Layout::Positions
                || mentions(&dialect.names, options.expected_column)
                || dialect.names.len() > 1 && row.len() == dialect.width
        })
    }
}

fn first_row(body: Records) -> Option<ByteRecord> {
    body.parser().byte_records().flatten().find(|row| !is_blank(row.iter()))
}

/// Whether a row says nothing, as the empty rows of a spreadsheet do.
pub fn is_blank<'a>(mut cells: impl Iterator<Item = &'a [u8]>) -> bool {
    cells.all(|cell| cell.trim_ascii().is_empty())
}

pub fn notation_of(body: Records) -> Notation {
    /// Enough cells to settle it.
    const PROOFS: usize = 200;
    let may_have_commas = body.delimiter != b',' || memchr::memchr(b'"', body.text).is_some();
    if !may_have_commas {
        return Notation::Seen(DecimalMark::Point);
    }
    let (mut points, mut commas) = (0, 0);
    // The last record of a file's head may be cut short.
    let complete = Records { text: &body.text[..body.complete_length()], ..body };
    for row in complete.parser().byte_records().flatten() {
        for cell in
            row.iter().map(<[u8]>::trim_ascii).filter(|cell| cell.iter().any(|byte| b".,".contains(byte)))
        {
            match DecimalMark::proved_by(cell) {
                Some(DecimalMark::Point) => points += 1,
                Some(DecimalMark::Comma) => commas += 1,
                None => {}
            }
        }
        if points + commas >= PROOFS {
            break;
        }
    }
    match (points, commas) {
        // Semicolons are the delimiter of the countries that write a thousand as 1.000.
        (0, 0) if body.delimiter == b';' => Notation::Unknown,
        _ if commas > points => Notation::Seen(DecimalMark::Comma),
        _ => Notation::Seen(DecimalMark::Point),
    }
}
