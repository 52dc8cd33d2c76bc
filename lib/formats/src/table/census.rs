//! Whether a column holds numbers, booleans, dates or words, judged from all of its cells on all ranks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cell::{self, is_dressed_number};
use super::date::Moment;
use super::{DateOrder, Kind};

/// Fewer different words than this, beside numbers, are taken for someone's signs of a missing value.
const FEWEST_CATEGORIES: usize = 3;

/// Counts of the cells that are not words.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub numbers: u64,
    booleans: u64,
    dates: u64,
    /// Of the dates, those that exist in one order only, and those that mean two things.
    day_first: u64,
    month_first: u64,
    either_order: u64,
}

impl Tally {
    pub fn of_numbers(numbers: u64) -> Self {
        Self { numbers, ..Self::default() }
    }

    /// Counts a cell if it is a boolean or a date, and gives its value as far as it is known.
    pub fn count(&mut self, cell: &[u8]) -> Option<f64> {
        if let Some(bit) = cell::boolean(cell) {
            self.booleans += 1;
            return Some(bit);
        }
        let moment = Moment::parse(cell)?;
        self.dates += 1;
        match moment {
            Moment::Certain(_) => {}
            Moment::Only(DateOrder::DayFirst, _) => self.day_first += 1,
            Moment::Only(DateOrder::MonthFirst, _) => self.month_first += 1,
            Moment::Either { .. } => self.either_order += 1,
        }
        Some(moment.value(None).unwrap_or(f64::NAN))
    }

    pub fn add(&mut self, other: Self) {
        self.numbers += other.numbers;
        self.booleans += other.booleans;
        self.dates += other.dates;
        self.day_first += other.day_first;
        self.month_first += other.month_first;
        self.either_order += other.either_order;
    }
}

/// What a column of [`Kind::Unknown`] or [`Kind::Any`] was found to hold. Censuses merge to the same result in
/// any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    tally: Tally,
    dressed_numbers: u64,
    words: u64,
    /// Of the words, `yes` and `no`.
    answers: u64,
    /// The first few different words, in alphabetical order.
    vocabulary: BTreeSet<String>,
}

impl Census {
    pub(super) fn of(tally: Tally, words: &[(String, u64)]) -> Self {
        let mut census = Self { tally, ..Self::default() };
        for (word, count) in words {
            if is_dressed_number(word) {
                census.dressed_numbers += count;
            } else {
                census.words += count;
                census.answers += cell::answer(word.as_bytes()).map_or(0, |_| *count);
                census.learn(word);
            }
        }
        census
    }

    fn learn(&mut self, word: &str) {
        self.vocabulary.insert(word.to_owned());
        if self.vocabulary.len() > FEWEST_CATEGORIES {
            self.vocabulary.pop_last();
        }
    }

    /// Adds the census of more rows.
    pub fn merge(&mut self, other: &Self) {
        self.tally.add(other.tally);
        self.dressed_numbers += other.dressed_numbers;
        self.words += other.words;
        self.answers += other.answers;
        other.vocabulary.iter().for_each(|word| self.learn(word));
    }

    fn numbers(&self) -> u64 {
        self.tally.numbers + self.dressed_numbers
    }

    /// How the column is to be read. In doubt it is not words, so that its words are errors, not categories.
    pub fn kind(&self) -> Kind {
        let Tally { booleans, dates, .. } = self.tally;
        let ordered = self.numbers() + dates;
        let variety = self.vocabulary.len() + booleans.min(2) as usize;
        if self.words == 0 && booleans > ordered {
            Kind::Boolean
        } else if self.words + booleans > ordered && (ordered == 0 || variety >= FEWEST_CATEGORIES) {
            Kind::Word
        } else {
            self.dates_or(Kind::Number)
        }
    }

    /// How it is to be read where only an amount will do, as for a target.
    pub fn kind_of_amount(&self) -> Kind {
        if self.tally.booleans + self.answers > self.numbers() { Kind::Boolean } else { Kind::Finite }
    }

    /// How it is to be read where it orders the rows.
    pub fn kind_of_time(&self) -> Kind {
        self.dates_or(Kind::Finite)
    }

    /// If dates contradict each other, the order is that of the most, so that an error names one of the others.
    fn dates_or(&self, numbers: Kind) -> Kind {
        match (self.tally.day_first, self.tally.month_first) {
            _ if self.tally.dates <= self.numbers() => numbers,
            (0, 0) => Kind::Date(None),
            (day_first, month_first) if day_first >= month_first => Kind::Date(Some(DateOrder::DayFirst)),
            _ => Kind::Date(Some(DateOrder::MonthFirst)),
        }
    }

    /// Whether some cells were not read as `kind` would read them, so that the column must be read again.
    pub fn contradicts(&self, kind: Kind) -> bool {
        let Tally { numbers, booleans, dates, day_first, month_first, either_order } = self.tally;
        let words = self.words + self.dressed_numbers;
        let fitting = match kind {
            Kind::Word => words,
            Kind::Boolean => booleans,
            Kind::Date(Some(DateOrder::DayFirst)) => dates - either_order - month_first,
            Kind::Date(Some(DateOrder::MonthFirst)) => dates - either_order - day_first,
            Kind::Date(None) => dates - either_order,
            _ => numbers,
        };
        fitting < numbers + booleans + dates + words
    }
}

#[cfg(test)]
mod tests {
    use super::super::cell::Notation;
    use super::super::column::Column;
    use super::*;

    fn kind(numbers: u64, words: &[(&str, u64)]) -> Kind {
        let words: Vec<_> = words.iter().map(|&(word, count)| (word.to_owned(), count)).collect();
        Census::of(Tally::of_numbers(numbers), &words).kind()
    }

    #[test]
    fn only_a_column_that_is_plainly_words_becomes_categories() {
        assert_eq!(kind(0, &[("yes", 5)]), Kind::Word);
        assert_eq!(kind(4, &[("A", 5), ("B", 5), ("C", 5)]), Kind::Word);
        assert_eq!(kind(0, &[]), Kind::Number);
        assert_eq!(kind(100, &[("oops", 1)]), Kind::Number);
        assert_eq!(kind(10, &[("?", 90)]), Kind::Number);
        assert_eq!(kind(0, &[("$5", 3), ("$6", 3), ("$7", 3)]), Kind::Number);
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
