//! A run of one column's cells, turned into values. Every format ends here, so all read a cell alike.

use std::collections::HashMap;

use super::cell::{self, Cell, Notation};
use super::census::Tally;
use super::date::Moment;
use super::{DateOrder, Kind, MAX_FINITE, Problem};

/// How much of a cell a message quotes.
const QUOTED_LETTERS: usize = 60;

#[derive(Default)]
pub struct Column {
    /// Per row a number, the index of a word, or NaN for a missing cell.
    pub values: Vec<f64>,
    /// Each different word with its count.
    pub words: Vec<(String, u64)>,
    pub tally: Tally,
    /// The first word that [`Kind::Lenient`] passed over, and the count of all.
    pub strays: Option<(String, u64)>,
    word_indices: HashMap<Box<[u8]>, usize>,
}

/// Why a cell cannot be read as it was asked for.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    NotANumber,
    NotFinite,
    AmbiguousNumber,
    NotABoolean,
    NotADate,
    AmbiguousDate,
    DateAgainst(DateOrder),
}

impl Refusal {
    #[cold]
    pub fn of(self, column: &str, cell: &[u8]) -> Problem {
        let (column, cell) = (column.to_owned(), quoted(cell.trim_ascii()));
        match self {
            Self::NotANumber => Problem::NotANumber { column, cell },
            Self::NotFinite => Problem::NotFinite { column, cell },
            Self::AmbiguousNumber => Problem::AmbiguousNumber { column, cell },
            Self::NotABoolean => Problem::NotABoolean { column, cell },
            Self::NotADate => Problem::NotADate { column, cell },
            Self::AmbiguousDate => Problem::AmbiguousDate { column, cell },
            Self::DateAgainst(order) => Problem::DateAgainstOrder { column, cell, order },
        }
    }
}

fn quoted(cell: &[u8]) -> String {
    cell::decode(cell).chars().take(QUOTED_LETTERS).collect()
}

impl Column {
    pub fn with_capacity(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), ..Self::default() }
    }

    /// Frees what only reading needs.
    pub fn finish(&mut self) {
        self.word_indices = HashMap::new();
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
        if !(takes_numbers(kind) && notation.plain(raw).is_some_and(|number| self.push_number(number, kind)))
        {
            let value = self.read(raw, kind, notation)?;
            self.values.push(value);
        }
        Ok(())
    }

    fn read(&mut self, raw: &[u8], kind: Kind, notation: Notation) -> Result<f64, Refusal> {
        let cell = raw.trim_ascii();
        match kind {
            Kind::Verbatim => Ok(self.count_word(raw)),
            _ if cell::is_missing(cell) => Ok(f64::NAN),
            Kind::Word => Ok(self.count_word(cell)),
            Kind::Boolean => read_boolean(cell, notation).ok_or(Refusal::NotABoolean),
            Kind::Date(order) => {
                let moment = Moment::parse(cell).ok_or(Refusal::NotADate)?;
                moment.value(order).ok_or(order.map_or(Refusal::AmbiguousDate, Refusal::DateAgainst))
            }
            _ => self.read_number(cell, kind, notation),
        }
    }

    fn read_number(&mut self, cell: &[u8], kind: Kind, notation: Notation) -> Result<f64, Refusal> {
        let meaning = match notation.read(cell) {
            Cell::Word if kind == Kind::Lenient => notation.read_dressed(cell),
            meaning => meaning,
        };
        match (meaning, kind) {
            (Cell::Missing, _) => Ok(f64::NAN),
            (Cell::Number(number), Kind::Finite) if number.abs() > MAX_FINITE => Err(Refusal::NotFinite),
            (Cell::Number(number), _) => {
                self.tally.numbers += 1;
                Ok(number)
            }
            (_, Kind::Unknown) => Ok(self.count_word(cell)),
            (_, Kind::Any) => Ok(self.tally.count(cell).unwrap_or_else(|| self.count_word(cell))),
            (Cell::Ambiguous, _) => Err(Refusal::AmbiguousNumber),
            (Cell::Word, Kind::Lenient) => Ok(cell::boolean(cell).unwrap_or_else(|| {
                self.strays.get_or_insert_with(|| (quoted(cell), 0)).1 += 1;
                f64::NAN
            })),
            (Cell::Word, _) => Err(Refusal::NotANumber),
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

#[inline(always)]
fn takes_numbers(kind: Kind) -> bool {
    matches!(kind, Kind::Unknown | Kind::Any | Kind::Number | Kind::Finite | Kind::Lenient)
}

fn read_boolean(cell: &[u8], notation: Notation) -> Option<f64> {
    let as_number = || [0.0, 1.0].into_iter().find(|&bit| notation.read(cell) == Cell::Number(bit));
    cell::boolean(cell).or_else(|| cell::answer(cell)).or_else(as_number)
}
