//! How a file of delimited text is laid out, judged from its start.

use csv::ByteRecord;

use super::Options;
use super::cell::{self, DecimalMark, Notation};
use super::records::Records;

const BOM: &[u8] = "\u{feff}".as_bytes();
const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many records may come before the header.
const MAX_TITLE_RECORDS: usize = 32;

#[derive(Clone, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub notation: Notation,
    pub names: Vec<String>,
    /// The cells of each row: more than the names if rows end in a delimiter.
    pub width: usize,
    /// The offset of the first row.
    pub body: usize,
}

impl Dialect {
    pub fn sniff(head: &[u8], options: &Options) -> Self {
        let text = head.strip_prefix(BOM).unwrap_or(head);
        let Some(Header { delimiter, mut names, end }) = Header::find(text, options.expected_column) else {
            return Self {
                delimiter: b',',
                notation: Notation::Unknown,
                names: Vec::new(),
                width: 0,
                body: head.len(),
            };
        };
        let header_width = names.len();
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let body = Records { text: &text[end..], delimiter };
        let fits = |row: &ByteRecord| {
            row.len() >= names.len() && row.iter().skip(header_width).all(|cell| cell.trim_ascii().is_empty())
        };
        let first_row = body.parser().byte_records().flatten().find(|row| !is_blank(row.iter()));
        let width = first_row.filter(fits).map_or(header_width, |row| row.len());
        let notation = options.decimal.map_or_else(|| notation_of(body), Notation::Stated);
        Self { delimiter, notation, names, width, body: head.len() - text.len() + end }
    }
}

/// Whether a row says nothing, as the empty rows of a spreadsheet do.
pub fn is_blank<'a>(mut cells: impl Iterator<Item = &'a [u8]>) -> bool {
    cells.all(|cell| cell.trim_ascii().is_empty())
}

struct Header {
    delimiter: u8,
    names: Vec<String>,
    end: usize,
}

impl Header {
    /// Of the first records under each delimiter, the first that is most like a header.
    fn find(text: &[u8], expected: Option<&str>) -> Option<Self> {
        let expected = expected.map(str::to_lowercase);
        let mut best = None;
        let mut best_score = (0, 0);
        for delimiter in DELIMITERS {
            let records = Records { text, delimiter };
            let mut parser = records.parser();
            let mut record = ByteRecord::new();
            for _ in 0..MAX_TITLE_RECORDS {
                if !parser.read_byte_record(&mut record).unwrap_or(false) {
                    break;
                }
                let names: Vec<String> =
                    record.iter().map(|name| cell::decode(name).trim().to_owned()).collect();
                let score = likelihood(&names, expected.as_deref());
                if score > best_score {
                    best_score = score;
                    best = Some(Self { delimiter, names, end: parser.position().byte() as usize });
                }
            }
        }
        best
    }
}

/// Ranks records as headers. Best is the widest that names the expected column and is no title of one cell.
/// If none names it, the error should list the names of the one with the most words.
fn likelihood(names: &[String], expected: Option<&str>) -> (usize, usize) {
    let filled = names.iter().filter(|name| !name.is_empty());
    if filled.clone().any(|name| Some(&*name.to_lowercase()) == expected) {
        (filled.take(2).count(), names.len())
    } else {
        (0, filled.map(|name| if name.contains(char::is_alphabetic) { 4 } else { 1 }).sum())
    }
}

fn notation_of(body: Records) -> Notation {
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
