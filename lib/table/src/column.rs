//! A run of one column's cells, turned into values. Every format ends here, so all read a cell alike.

use std::collections::HashMap;

use muster_formats::spelling;
use muster_formats::text::decode_cell;

use crate::amount::Amount;
use crate::cell::{self, Cell, Notation};
use crate::census::Tally;
use crate::date::Moment;
use crate::{DateOrder, Kind, Label, MAX_FINITE, Problem, Unit};

#[derive(Default)]
pub struct Column {
    /// Per row a number, the index of a word, or NaN for a missing cell.
    pub values: Vec<f64>,
    /// Each different word with its count.
    pub words: Vec<(String, u64)>,
    pub tally: Tally,
    pub has_gaps: bool,
    /// The first word that [`Kind::Lenient`] passed over, and the count of all.
    pub strays: Option<(String, u64)>,
    /// The cells such as `Total` that stood where no word may, by their rows.
    pub labels: Vec<(usize, String)>,
    allows_labels: bool,
    last_word: usize,
    word_indices: HashMap<Box<[u8]>, usize>,
}

/// Why a cell cannot be read as it was asked for.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    NotANumber,
    NotFinite,
    AmbiguousNumber,
    OtherUnit(Unit),
    BareShare,
    NotABoolean,
    NotADate,
    NotATime,
    AmbiguousDate,
    DateAgainst(DateOrder),
}

impl Refusal {
    #[cold]
    pub fn of(self, column: &str, cell: &[u8]) -> Problem {
        let column = spelling::excerpt(column).into_owned();
        let cell = cell::excerpt(cell.trim_ascii());
        match self {
            Self::NotANumber => Problem::NotANumber { column, cell },
            Self::NotFinite => Problem::NotFinite { column, cell },
            Self::AmbiguousNumber => Problem::AmbiguousNumber { column, cell },
            Self::OtherUnit(unit) => Problem::OtherUnit { column, cell, unit },
            Self::BareShare => Problem::BareShare { column, cell },
            Self::NotABoolean => Problem::NotABoolean { column, cell },
            Self::NotADate => Problem::NotADate { column, cell },
            Self::NotATime => Problem::NotATime { column, cell },
            Self::AmbiguousDate => Problem::AmbiguousDate { column, cell },
            Self::DateAgainst(order) => Problem::DateAgainstOrder { column, cell, order },
        }
    }
}

impl Column {
    pub fn new(rows: usize, allows_labels: bool) -> Self {
        Self { values: Vec::with_capacity(rows), allows_labels, ..Self::default() }
    }

    /// Frees what only reading needs.
    pub fn finish(&mut self) {
        self.word_indices = HashMap::new();
    }

    /// Takes over what was found in the `part` that starts at `first_row`. Its `runs` of values then refer to the
    /// words of this column.
    pub fn absorb(&mut self, part: Self, runs: &mut [Vec<f64>], first_row: usize) {
        self.tally.add(part.tally);
        self.has_gaps |= part.has_gaps;
        if let Some((word, count)) = part.strays {
            self.strays.get_or_insert((word, 0)).1 += count;
        }
        self.labels.extend(part.labels.into_iter().map(|(row, label)| (first_row + row, label)));
        let adopt = |(word, count): (String, u64)| {
            let index = *self.word_indices.entry(word.as_bytes().into()).or_insert_with(|| {
                self.words.push((word, 0));
                self.words.len() - 1
            });
            self.words[index].1 += count;
            index as f64
        };
        let indices = Vec::from_iter(part.words.into_iter().map(adopt));
        if !indices.is_empty() {
            for value in runs.iter_mut().flatten().filter(|value| !value.is_nan()) {
                // A number among the words has no index; such a column is read again.
                *value = indices.get(*value as usize).copied().unwrap_or(f64::NAN);
            }
        }
    }

    /// Adds a number that needs no parsing, if `kind` takes it as it is.
    #[inline(always)]
    pub fn push_number(&mut self, number: f64, kind: Kind) -> bool {
        let is_taken = takes_numbers(kind) && number.abs() <= MAX_FINITE;
        if is_taken {
            self.tally.numbers += 1;
            self.values.push(number);
        }
        is_taken
    }

    /// Adds a cell.
    #[inline(always)]
    pub fn push(&mut self, raw: &[u8], kind: Kind, notation: Notation) -> Result<(), Refusal> {
        let is_pushed = takes_numbers(kind)
            && notation.plain(raw).is_some_and(|number| self.push_number(number, kind))
            || self.push_day(raw, kind)
            || self.push_repeated_word(raw);
        if is_pushed { Ok(()) } else { self.push_unusual(raw, kind, notation) }
    }

    #[inline(always)]
    fn push_day(&mut self, raw: &[u8], kind: Kind) -> bool {
        let Some(seconds) =
            matches!(kind, Kind::Date(_) | Kind::Any).then(|| Moment::of_iso_day(raw)).flatten()
        else {
            return false;
        };
        if kind == Kind::Any {
            self.tally.count_moment(Moment::Certain(seconds), 1);
        }
        self.values.push(seconds);
        true
    }

    /// In a sorted table most words are that of the row before, and comparing is quicker than hashing.
    #[inline(always)]
    fn push_repeated_word(&mut self, raw: &[u8]) -> bool {
        // A string may be the word `NaN`, which a bare cell is not.
        let Some((_, count)) = self
            .words
            .get_mut(self.last_word)
            .filter(|(word, _)| word.as_bytes() == raw && !cell::is_missing(raw))
        else {
            return false;
        };
        *count += 1;
        self.values.push(self.last_word as f64);
        true
    }

    /// Adds a string of a format that has a null of its own, so that `NA` is a word like any other.
    #[inline(always)]
    pub fn push_string(&mut self, raw: &[u8], kind: Kind, notation: Notation) -> Result<(), Refusal> {
        let cell = raw.trim_ascii();
        if !(matches!(kind, Kind::Word | Kind::WordOrNa) || kind == Kind::Any && cell::is_missing(cell)) {
            return self.push(raw, kind, notation);
        }
        if !self.push_repeated_word(cell) {
            let index = self.count_word(cell);
            self.values.push(index);
        }
        Ok(())
    }

    fn push_unusual(&mut self, raw: &[u8], kind: Kind, notation: Notation) -> Result<(), Refusal> {
        let value = match self.read(raw, kind, notation) {
            Err(_) if self.allows_labels && Label::of(&decode_cell(raw)).is_some() => {
                self.labels.push((self.values.len(), decode_cell(raw).trim().to_owned()));
                f64::NAN
            }
            value => value?,
        };
        self.has_gaps |= value.is_nan();
        self.values.push(value);
        Ok(())
    }

    fn read(&mut self, raw: &[u8], kind: Kind, notation: Notation) -> Result<f64, Refusal> {
        let cell = raw.trim_ascii();
        match kind {
            Kind::Verbatim => Ok(self.count_word(raw)),
            Kind::WordOrNa if !cell.is_empty() => Ok(self.count_word(cell)),
            _ if cell::is_missing(cell) => Ok(f64::NAN),
            Kind::Word => Ok(self.count_word(cell)),
            Kind::Label if cell.iter().all(u8::is_ascii_digit) => Ok(f64::NAN),
            Kind::Label => Ok(Label::of(&decode_cell(cell)).map_or(f64::NAN, Label::to_value)),
            Kind::Boolean => read_boolean(cell, notation).ok_or(Refusal::NotABoolean),
            Kind::Date(order) => match Moment::parse(cell) {
                None | Some(Moment::Yearless(_)) => Err(Refusal::NotADate),
                Some(moment) => {
                    moment.value(order).ok_or(order.map_or(Refusal::AmbiguousDate, Refusal::DateAgainst))
                }
            },
            Kind::Time => match Moment::parse(cell) {
                Some(Moment::Yearless(seconds)) => Ok(seconds),
                _ => Err(Refusal::NotATime),
            },
            Kind::Unknown | Kind::Any => Ok(self.read_unknown(cell, kind, notation)),
            _ => self.read_number(cell, kind, notation),
        }
    }

    fn read_unknown(&mut self, cell: &[u8], kind: Kind, notation: Notation) -> f64 {
        // What was a word before need not be tried as a date again.
        if let Some(&index) = self.word_indices.get(cell) {
            self.words[index].1 += 1;
            self.last_word = index;
            return index as f64;
        }
        match notation.read(cell) {
            Cell::Missing => f64::NAN,
            Cell::Number(number) => {
                self.tally.numbers += 1;
                number
            }
            _ if kind == Kind::Any => self.tally.count(cell, 1).unwrap_or_else(|| self.count_word(cell)),
            _ => self.count_word(cell),
        }
    }

    fn read_number(&mut self, cell: &[u8], kind: Kind, notation: Notation) -> Result<f64, Refusal> {
        let bare = notation.read(cell);
        let amount = (bare == Cell::Word).then(|| Amount::parse(&decode_cell(cell))).flatten();
        let (meaning, unit) = match &amount {
            Some(amount) if kind == Kind::Lenient => (amount.declared_value(notation), Unit::default()),
            Some(amount) => (amount.value(notation), amount.unit),
            None => (bare, Unit::default()),
        };
        match (meaning, kind) {
            (Cell::Missing, _) => Ok(f64::NAN),
            (Cell::Ambiguous, _) => Err(Refusal::AmbiguousNumber),
            (Cell::Word, Kind::Lenient) => Ok(cell::boolean(cell).unwrap_or_else(|| {
                self.strays.get_or_insert_with(|| (cell::excerpt(cell), 0)).1 += 1;
                f64::NAN
            })),
            (Cell::Word, _) => Err(Refusal::NotANumber),
            (Cell::Number(number), _) => {
                self.tally.numbers += 1;
                checked(number, unit, kind)
            }
        }
    }

    fn count_word(&mut self, cell: &[u8]) -> f64 {
        let index = self.word_indices.get(cell).copied().unwrap_or_else(|| {
            self.word_indices.insert(cell.into(), self.words.len());
            self.words.push((decode_cell(cell).into_owned(), 0));
            self.words.len() - 1
        });
        self.words[index].1 += 1;
        self.last_word = index;
        index as f64
    }
}

#[inline(always)]
fn takes_numbers(kind: Kind) -> bool {
    matches!(kind, Kind::Unknown | Kind::Any | Kind::Number | Kind::Finite | Kind::Lenient)
}

/// A number that was written with `unit`, if a column of `kind` may hold it.
fn checked(number: f64, unit: Unit, kind: Kind) -> Result<f64, Refusal> {
    match kind {
        Kind::Finite | Kind::Measured(_) if number.abs() > MAX_FINITE => Err(Refusal::NotFinite),
        Kind::Measured(own) if own == unit => Ok(number),
        Kind::Measured(own) if !unit.is_none() => Err(Refusal::OtherUnit(own)),
        // A spreadsheet holds 12% as 0.12, and writes that once the format is gone.
        Kind::Measured(own) if own.is_percent() && number != 0.0 && number.abs() <= 1.0 => {
            Err(Refusal::BareShare)
        }
        _ if unit.is_none() || unit.is_currency() => Ok(number),
        _ => Err(Refusal::NotANumber),
    }
}

fn read_boolean(cell: &[u8], notation: Notation) -> Option<f64> {
    let as_number = || [0.0, 1.0].into_iter().find(|&bit| notation.read(cell) == Cell::Number(bit));
    cell::boolean(cell).or_else(|| cell::answer(cell)).or_else(as_number)
}
