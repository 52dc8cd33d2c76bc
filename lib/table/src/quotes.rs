//! Tells a quoted cell of several lines from rows that lie between two stray quotes.
//!
//! Many programs write cells without quoting them, so `"big tv` may start one and `42"` end another.

use csv::ByteRecord;

use crate::cell::{self, Cell, Notation};
use crate::dialect::Dialect;
use crate::records::Records;

/// The offset in `text` of the quote that makes one `record` of several rows, if one does.
#[cold]
pub fn stray(text: &[u8], record: &ByteRecord, dialect: &Dialect) -> Option<usize> {
    let delimiter = dialect.delimiter;
    let ends_its_cell = |after: usize| {
        let next = text[after..].iter().find(|&&byte| byte != b' ' || byte == delimiter);
        next.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte))
    };
    let mut cells =
        Records { text, delimiter }.quoted_cells().filter(|cell| text[cell.clone()].contains(&b'\n'));
    let first = cells.clone().next()?;
    let closed_midway = cells.find(|cell| !ends_its_cell(cell.end));
    closed_midway.or_else(|| holds_rows(record, dialect).then_some(first)).map(|cell| cell.start)
}

/// Whether each line of the first cell of several would be a row without its quotes, most of them with numbers
/// where `record` has some.
fn holds_rows(record: &ByteRecord, dialect: &Dialect) -> bool {
    let Some(quoted) = record.iter().position(|cell| cell.contains(&b'\n')) else { return false };
    let lines = Vec::from_iter(record[quoted].split(|&byte| byte == b'\n'));
    let row = |index: usize| {
        let before = record.iter().take(if index == 0 { quoted } else { 0 });
        let after = record.iter().skip(if index + 1 == lines.len() { quoted + 1 } else { record.len() });
        before.chain(lines[index].split(|&byte| byte == dialect.delimiter)).chain(after)
    };
    let is_filled =
        |&index: &usize| index == 0 || index + 1 == lines.len() || !lines[index].trim_ascii().is_empty();
    let rows = (0..lines.len()).filter(is_filled);
    if dialect.width == 1 || rows.clone().any(|index| row(index).count() != dialect.width) {
        return false;
    }
    let is_number =
        |cell: &[u8]| matches!(Notation::Unknown.read(cell.trim_ascii()), Cell::Number(_) | Cell::Ambiguous);
    // In prose, a space follows the comma.
    let is_like = |(cell, own): (&[u8], &[u8])| {
        !is_number(own)
            || cell::is_missing(cell.trim_ascii())
            || is_number(cell) && cell.starts_with(b" ") == own.starts_with(b" ")
    };
    let like_rows = rows.clone().filter(|&index| row(index).zip(record).all(is_like)).count();
    record.len() != dialect.width
        || (dialect.width > 2 || record.iter().any(is_number)) && 2 * like_rows > rows.count()
}
