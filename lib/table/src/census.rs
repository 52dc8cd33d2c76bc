//! Whether a column holds numbers, booleans, dates or words, judged from all of its cells on all ranks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::amount::Amount;
use crate::cell::{self, Cell, Notation};
use crate::date::{Evidence, Moment, is_foreign_date};
use crate::{Kind, Label, Unit};

/// Fewer different words than this, beside numbers, are taken for someone's signs of a missing value.
const FEWEST_CATEGORIES: usize = 3;
/// More different numbers than this are amounts rather than codes: if some have a fraction or a unit, and if none has.
const MOST_GRADES: usize = 32;
const MOST_CODES: usize = 255;

/// Counts of the cells that are not words.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub numbers: u64,
    booleans: u64,
    dates: u64,
    yearless: u64,
    order: Evidence,
}

impl Tally {
    /// Counts `cells` of this text if it is a boolean or a date, and gives its value as far as it is known.
    pub fn count(&mut self, cell: &[u8], cells: u64) -> Option<f64> {
        if let Some(bit) = cell::boolean(cell) {
            self.booleans += cells;
            return Some(bit);
        }
        Some(self.count_moment(Moment::parse(cell)?, cells))
    }

    #[inline]
    pub fn count_moment(&mut self, moment: Moment, cells: u64) -> f64 {
        *(if let Moment::Yearless(_) = moment { &mut self.yearless } else { &mut self.dates }) += cells;
        self.order.count(moment, cells);
        moment.value(None).unwrap_or(f64::NAN)
    }

    pub fn add(&mut self, other: Self) {
        self.numbers += other.numbers;
        self.booleans += other.booleans;
        self.dates += other.dates;
        self.yearless += other.yearless;
        self.order.add(other.order);
    }
}

/// The first `MOST` different words, in alphabetical order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Variety<const MOST: usize>(BTreeSet<String>);

impl<const MOST: usize> Variety<MOST> {
    fn learn(&mut self, word: &str) {
        if self.0.len() < MOST || self.0.last().is_some_and(|last| word < last.as_str()) {
            self.0.insert(word.to_owned());
            if self.0.len() > MOST {
                self.0.pop_last();
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|word| self.learn(word));
    }
}

/// What a column of [`Kind::Unknown`] or [`Kind::Any`] was found to hold. Censuses merge to the same result in
/// any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    tally: Tally,
    /// The cells that were read as words, which the other fields divide up.
    texts: u64,
    /// Numbers in some dress, by their unit.
    amounts: BTreeMap<Unit, u64>,
    different_amounts: Variety<{ MOST_CODES + 1 }>,
    /// Whether some of them are more than digits, and whether some start with a needless 0.
    has_fractions: bool,
    has_padding: bool,
    /// Whether some are only meant as numbers, as `60+` is.
    has_unreadable: bool,
    /// Of the amounts, those that may name kinds.
    grades: u64,
    foreign_dates: u64,
    /// Such as `Total`, which may stand in a column of any kind.
    labels: u64,
    words: u64,
    /// Of the words, `yes` and `no`.
    answers: u64,
    /// Of the words and the labels.
    vocabulary: Variety<FEWEST_CATEGORIES>,
}

impl Census {
    pub(crate) fn of(tally: Tally, words: &[(String, u64)]) -> Self {
        let mut census = Self { tally, ..Self::default() };
        words.iter().for_each(|(word, count)| census.count(word, *count));
        census
    }

    /// That of a column that was read as [`Kind::Word`].
    pub(crate) fn of_text(words: &[(String, u64)]) -> Self {
        let mut census = Self::default();
        for (word, count) in words {
            if census.tally.count(word.as_bytes(), *count).is_none() {
                census.count(word, *count);
            }
        }
        census
    }

    fn count(&mut self, word: &str, count: u64) {
        self.texts += count;
        // A format with types may hold these as text. They say nothing of what the other cells are.
        if cell::is_missing(word.as_bytes()) {
            return;
        }
        let is_bare = Notation::TYPED.read(word.as_bytes()) != Cell::Word;
        let amount = if is_bare { None } else { Amount::parse(word) };
        if is_bare || amount.is_some() || cell::is_meant_as_number(word) {
            self.has_unreadable |= !is_bare && amount.is_none();
            self.grades += if amount.as_ref().is_some_and(Amount::may_be_grade) { count } else { 0 };
            *self.amounts.entry(amount.map(|amount| amount.unit).unwrap_or_default()).or_default() += count;
            self.different_amounts.learn(word);
            self.has_fractions |= !word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
            self.has_padding |= matches!(word.as_bytes(), [b'0', b'0'..=b'9', ..]);
        } else if is_foreign_date(word) {
            self.foreign_dates += count;
        } else {
            *(if Label::of(word).is_some() { &mut self.labels } else { &mut self.words }) += count;
            self.answers += cell::answer(word.as_bytes()).map_or(0, |_| count);
            self.vocabulary.learn(word);
        }
    }

    /// Adds the census of more rows.
    pub fn merge(&mut self, other: &Self) {
        self.tally.add(other.tally);
        self.texts += other.texts;
        other.amounts.iter().for_each(|(&unit, count)| *self.amounts.entry(unit).or_default() += count);
        self.different_amounts.merge(&other.different_amounts);
        self.has_fractions |= other.has_fractions;
        self.has_padding |= other.has_padding;
        self.has_unreadable |= other.has_unreadable;
        self.grades += other.grades;
        self.foreign_dates += other.foreign_dates;
        self.labels += other.labels;
        self.words += other.words;
        self.answers += other.answers;
        self.vocabulary.merge(&other.vocabulary);
    }

    fn numbers(&self) -> u64 {
        self.tally.numbers + self.amounts.values().sum::<u64>()
    }

    fn dates(&self) -> u64 {
        self.tally.dates + self.tally.yearless + self.foreign_dates
    }

    /// The units that its numbers have, each with its count.
    fn units(&self) -> impl Iterator<Item = (Unit, u64)> {
        self.amounts.iter().map(|(&unit, &count)| (unit, count)).filter(|(unit, _)| !unit.is_none())
    }

    /// How the column is to be read. In doubt it is not words, so that its words are errors, not categories.
    pub fn kind(&self) -> Kind {
        let (booleans, ordered) = (self.tally.booleans, self.numbers() + self.dates());
        let words = self.words + self.labels;
        let variety = self.vocabulary.0.len() + booleans.min(2) as usize;
        // A few measures among words, or in several units, name kinds: `64 GB`, `1 TB` and `none`.
        let has_grades = self.grades > self.tally.numbers
            && self.different_amounts.0.len() <= MOST_GRADES
            && (self.words > 0 || self.has_unreadable || self.units().count() > 1);
        if self.words == 0 && self.labels <= 1 && booleans > ordered {
            Kind::Boolean
        } else if has_grades || words + booleans > ordered && (ordered == 0 || variety >= FEWEST_CATEGORIES) {
            Kind::Word
        } else {
            self.dates_or(Kind::Number)
        }
    }

    /// How it is to be read where its file declares it to be text. Its numbers are then codes, unless they are
    /// too many for that. Declared categories are always codes.
    pub fn kind_of_text(&self, is_categorical: bool) -> Kind {
        let different = self.different_amounts.0.len();
        let are_many = different > if self.has_fractions { MOST_GRADES } else { MOST_CODES };
        let are_amounts = match self.words + self.labels {
            0 if self.has_unreadable => are_many,
            0 => are_many || 2 * different as u64 > self.numbers() || self.units().count() == 1,
            _ => are_many && self.has_fractions,
        };
        match self.kind() {
            Kind::Number | Kind::Measured(_) if is_categorical || self.has_padding || !are_amounts => {
                Kind::Word
            }
            kind => kind,
        }
    }

    /// How it is to be read where only an amount will do, as for a target.
    pub fn kind_of_amount(&self) -> Kind {
        if self.tally.booleans + self.answers > self.numbers() {
            Kind::Boolean
        } else {
            self.measured_or(Kind::Finite)
        }
    }

    /// How it is to be read where amounts will do, and so will classes.
    pub fn kind_of_target(&self) -> Kind {
        // Such as `<=50K` and `>50K`.
        let are_bands =
            self.tally.numbers == 0 && self.has_unreadable && self.different_amounts.0.len() <= MOST_GRADES;
        match self.kind_of_amount() {
            Kind::Boolean if self.words == self.answers => Kind::Boolean,
            _ if are_bands || self.kind() == Kind::Word => Kind::Word,
            kind => kind,
        }
    }

    /// How it is to be read where it orders the rows.
    pub fn kind_of_time(&self) -> Kind {
        self.dates_or(Kind::Finite)
    }

    fn dates_or(&self, numbers: Kind) -> Kind {
        match self.dates() {
            dates if dates <= self.numbers() => self.measured_or(numbers),
            dates if 2 * self.tally.yearless > dates => Kind::Time,
            _ => Kind::Date(self.tally.order.order()),
        }
    }

    /// Of several units it is that of the most, so that an error names one of the others.
    fn measured_or(&self, numbers: Kind) -> Kind {
        self.units().max_by_key(|&(_, count)| count).map_or(numbers, |(unit, _)| Kind::Measured(unit))
    }

    /// Whether some cells were not read as `kind` would read them, so that the column must be read again.
    pub fn contradicts(&self, kind: Kind) -> bool {
        let Tally { numbers, booleans, dates, yearless, order } = self.tally;
        let fitting = match kind {
            Kind::Word => self.texts,
            Kind::Boolean => booleans,
            Kind::Date(stated) if order.bears_out(stated) => dates,
            Kind::Date(_) | Kind::Measured(_) => 0,
            Kind::Time => yearless,
            _ => numbers,
        };
        fitting < numbers + booleans + dates + yearless + self.texts
    }
}

#[cfg(test)]
mod tests {
    use super::super::DateOrder;
    use super::super::column::Column;
    use super::*;

    fn kind(numbers: u64, words: &[(&str, u64)]) -> Kind {
        let words: Vec<_> = words.iter().map(|&(word, count)| (word.to_owned(), count)).collect();
        Census::of(Tally { numbers, ..Tally::default() }, &words).kind()
    }

    #[test]
    fn only_a_column_that_is_plainly_words_becomes_categories() {
        assert_eq!(kind(0, &[("yes", 5)]), Kind::Word);
        assert_eq!(kind(4, &[("A", 5), ("B", 5), ("C", 5)]), Kind::Word);
        assert_eq!(kind(0, &[]), Kind::Number);
        assert_eq!(kind(100, &[("oops", 1)]), Kind::Number);
        assert_eq!(kind(10, &[("?", 90)]), Kind::Number);
        assert_eq!(kind(0, &[("64 GB", 3), ("1 TB", 3)]), Kind::Word);
        assert_eq!(kind(0, &[("20s", 3), ("30s", 3), ("40+", 3)]), Kind::Word);
        assert_eq!(kind(0, &[("4K", 9), ("HD", 3)]), Kind::Word);
        for unit in ["$", "GB"] {
            let measured = Kind::Measured(unit.to_owned().try_into().unwrap());
            assert_eq!(
                kind(1, &[(&format!("5 {unit}"), 3), (&format!("6 {unit}"), 3), ("Total", 1)]),
                measured
            );
        }
    }

    fn census(cells: &[&str]) -> Census {
        let mut column = Column::default();
        cells.iter().for_each(|cell| column.push(cell.as_bytes(), Kind::Any, Notation::Unknown).unwrap());
        Census::of(column.tally, &column.words)
    }

    #[test]
    fn tells_booleans_and_dates_from_categories() {
        for (cells, kind, is_misread) in [
            (&["true", "FALSE", ""][..], Kind::Boolean, false),
            (&["true", "false", "maybe"], Kind::Word, true),
            (&["1.5", "2.5", "true"], Kind::Number, true),
            (&["2024-01-02", "2024-01-03T04:05"], Kind::Date(None), false),
            (&["2024-01-02", "2024-01-03", "soon"], Kind::Date(None), true),
            (&["01/02/2024", "03/02/2024"], Kind::Date(None), true),
            (&["01/02/2024", "13/02/2024"], Kind::Date(Some(DateOrder::DayFirst)), true),
            (&["01-03-24", "13-03-24"], Kind::Date(None), true),
            (&["01-03-24", "13-03-99"], Kind::Date(Some(DateOrder::DayFirst)), true),
            (&["01/03/24", "99/03/13"], Kind::Date(Some(DateOrder::YearFirst)), true),
            (&["4 maaliskuuta 2024"], Kind::Date(None), true),
            (&["2024-03-04 18:27 Europe/Berlin"], Kind::Date(None), true),
            (&["9:30", "14:00:05"], Kind::Time, false),
            (&["01/01/2024", "02/13/2024"], Kind::Date(Some(DateOrder::MonthFirst)), false),
        ] {
            assert_eq!(
                (census(cells).kind(), census(cells).contradicts(kind)),
                (kind, is_misread),
                "{cells:?}"
            );
        }
    }
}
