//! What one cell says: nothing, a number or a word.

use muster_formats::{spelling, text};

/// The cells that mean "missing", in any letter case.
const MISSING: [&str; 8] = ["", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"];
/// What people put around and between the digits of a number.
const DRESSING: &str = "$€£¥₹%()+-−.,'’ \u{a0}\u{202f}";

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1234.5`
    Point,
    /// `1234,5`
    Comma,
}

impl DecimalMark {
    pub(crate) fn byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }

    /// The mark that `cell` proves its file to use. `1,5` proves it, but `1,500` may be a thousand and a half.
    pub(crate) fn proved_by(cell: &[u8]) -> Option<Self> {
        [Self::Point, Self::Comma].into_iter().find(|mark| {
            cell.contains(&mark.byte()) && mark.read(cell).is_some() && mark.other().ungroup(cell).is_none()
        })
    }

    fn read(self, cell: &[u8]) -> Option<f64> {
        self.parse(cell).or_else(|| self.ungroup(cell))
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }

    /// Reads a number that has no thousands separators.
    #[inline(always)]
    fn parse(self, cell: &[u8]) -> Option<f64> {
        match self {
            Self::Point => fast_float2::parse(cell).ok(),
            Self::Comma => Self::parse_with_comma(cell),
        }
    }

    fn parse_with_comma(cell: &[u8]) -> Option<f64> {
        let mut buffer = [0; 64];
        let copy = buffer.get_mut(..cell.len())?;
        for (to, &from) in copy.iter_mut().zip(cell) {
            *to = match from {
                b'.' => return None,
                b',' => b'.',
                _ => from,
            };
        }
        fast_float2::parse(copy).ok()
    }

    /// Reads a number whose thousands are set apart by the other mark or by spaces.
    pub(crate) fn ungroup(self, cell: &[u8]) -> Option<f64> {
        let cell = str::from_utf8(cell).ok()?;
        let (whole, fraction) = cell.split_once(self.byte() as char).unwrap_or((cell, "0"));
        let separators = [self.other().byte() as char, ' ', '\u{a0}', '\u{202f}', '\''];
        let mut groups = whole.trim_start_matches(['-', '+']).split(separators);
        let first = groups.next()?;
        // India writes 12,34,567.
        let is_indian = self == Self::Point && whole.contains(',') && first.len() < 3;
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups.next_back().is_none_or(|last| last.len() == 3)
            && (groups.clone().all(|group| group.len() == 3)
                || is_indian && groups.all(|group| group.len() == 2));
        is_grouped.then(|| format!("{}.{fraction}", whole.replace(separators, "")).parse().ok())?
    }
}

/// What is known of how a file writes its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// The user named the decimal mark, so the other one separates thousands.
    Stated(DecimalMark),
    /// Cells at the file's start prove this decimal mark, and none proves the other.
    Proved(DecimalMark),
    /// It is the file's usual decimal mark.
    Seen(DecimalMark),
    /// Nothing shows it.
    Unknown,
}

/// A cell's meaning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Missing,
    Number(f64),
    /// A number whose value depends on which mark is the decimal one.
    Ambiguous,
    Word,
}

impl Notation {
    /// That of numbers with a type of their own.
    pub const TYPED: Self = Self::Seen(DecimalMark::Point);

    /// That of the strings in a format whose numbers have a type.
    pub fn of_typed(decimal: Option<DecimalMark>) -> Self {
        decimal.map_or(Self::TYPED, Self::Stated)
    }

    /// Reads a cell that has no space around it.
    #[inline]
    pub fn read(self, cell: &[u8]) -> Cell {
        self.plain(cell)
            .filter(|number| !number.is_nan())
            .map_or_else(|| self.read_unusual(cell), Cell::Number)
    }

    /// Reads a number that is written as most are.
    #[inline(always)]
    pub fn plain(self, cell: &[u8]) -> Option<f64> {
        match self {
            Self::Stated(mark) | Self::Proved(mark) | Self::Seen(mark) => mark.parse(cell),
            Self::Unknown => None,
        }
    }

    fn read_unusual(self, cell: &[u8]) -> Cell {
        if is_missing(cell) {
            return Cell::Missing;
        }
        if cell[0].is_ascii_alphabetic() && self != Self::Unknown {
            return Cell::Word;
        }
        if let Self::Stated(mark) = self {
            return mark.ungroup(cell).map_or(Cell::Word, Cell::Number);
        }
        let [point, comma] = [DecimalMark::Point, DecimalMark::Comma].map(|mark| mark.read(cell));
        match (point, comma) {
            (None, None) => Cell::Word,
            (Some(number), _) if number.is_nan() => Cell::Missing,
            (Some(number), None) | (None, Some(number)) => Cell::Number(number),
            (Some(point), Some(comma)) if point == comma => Cell::Number(point),
            (Some(point), Some(_)) if self == Self::Proved(DecimalMark::Point) => Cell::Number(point),
            (Some(_), Some(comma)) if self == Self::Proved(DecimalMark::Comma) => Cell::Number(comma),
            (Some(_), Some(_)) => Cell::Ambiguous,
        }
    }
}

/// Whether a cell is one of the ways in which programs write that there is no value.
pub fn is_missing(cell: &[u8]) -> bool {
    cell.len() <= 4 && MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing.as_bytes()))
}

/// 1 for `true` and 0 for `false`, in any letter case.
pub fn boolean(cell: &[u8]) -> Option<f64> {
    bit(cell, ["false", "true"])
}

/// 1 for `yes` and 0 for `no`, in any letter case.
pub fn answer(cell: &[u8]) -> Option<f64> {
    bit(cell, ["no", "yes"])
}

/// 1 or 0 for a word that [`Kind::Boolean`](crate::Kind::Boolean) reads so.
pub fn truth(word: &str) -> Option<f64> {
    let number = || word.parse().ok().filter(|number| [0.0, 1.0].contains(number));
    boolean(word.as_bytes()).or_else(|| answer(word.as_bytes())).or_else(number)
}

fn bit(cell: &[u8], names: [&str; 2]) -> Option<f64> {
    names.iter().position(|name| cell.eq_ignore_ascii_case(name.as_bytes())).map(|bit| bit as f64)
}

/// Whether a word is meant as a number, even if none can be read from it, as with `10+` or `1,2,3`.
pub fn is_meant_as_number(word: &str) -> bool {
    let is_date = word.trim_start_matches('-').contains('-');
    !is_date
        && word.contains(|letter: char| letter.is_ascii_digit())
        && word.chars().all(|letter| letter.is_ascii_digit() || DRESSING.contains(letter))
}

/// Whether a row says nothing, as the empty rows of a spreadsheet do.
pub fn is_blank<'a>(mut cells: impl Iterator<Item = &'a [u8]>) -> bool {
    cells.all(|cell| cell.trim_ascii().is_empty())
}

/// The start of a cell, for a message.
pub fn excerpt(cell: &[u8]) -> String {
    spelling::excerpt(&text::decode_cell(cell)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::Cell::{Ambiguous, Missing, Number, Word};
    use super::DecimalMark::{Comma, Point};
    use super::Notation::{Proved, Seen, Stated, Unknown};

    #[test]
    fn a_number_is_never_guessed() {
        for (notation, cell, meaning) in [
            (Seen(Point), "1.234", Number(1.234)),
            (Seen(Point), "1,234", Ambiguous),
            (Seen(Point), "1,234.5", Number(1234.5)),
            (Seen(Comma), "1,234", Number(1.234)),
            (Seen(Comma), "1.234", Ambiguous),
            (Seen(Comma), "-1.234.567,5", Number(-1_234_567.5)),
            (Proved(Point), "1,234", Number(1234.0)),
            (Proved(Comma), "1.234", Number(1234.0)),
            (Unknown, "1.234", Ambiguous),
            (Unknown, "0,234", Number(0.234)),
            (Unknown, "1 234", Number(1234.0)),
            (Unknown, "12", Number(12.0)),
            (Stated(Point), "1,234", Number(1234.0)),
            (Stated(Point), "1,5", Word),
            (Stated(Comma), "1.234", Number(1234.0)),
            (Seen(Point), "NULL", Missing),
            (Seen(Point), "-nan", Missing),
            (Seen(Point), "1.2.3", Word),
        ] {
            assert_eq!(notation.read(cell.as_bytes()), meaning, "{cell} under {notation:?}");
        }
    }
}
