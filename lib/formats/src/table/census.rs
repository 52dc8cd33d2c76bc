//! Whether a column holds numbers or words, judged from all of its cells on all ranks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Kind;
use super::cell::is_dressed_number;

/// Fewer different words than this, beside numbers, are taken for someone's signs of a missing value.
const FEWEST_CATEGORIES: usize = 3;

/// What a column of [`Kind::Unknown`] was found to hold. Censuses merge to the same result in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    numbers: u64,
    dressed_numbers: u64,
    words: u64,
    /// The first few different words, in alphabetical order.
    vocabulary: BTreeSet<String>,
}

impl Census {
    pub(super) fn of(numbers: u64, words: &[(String, u64)]) -> Self {
        let mut census = Self { numbers, ..Self::default() };
        for (word, count) in words {
            if is_dressed_number(word) {
                census.dressed_numbers += count;
            } else {
                census.words += count;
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
        self.numbers += other.numbers;
        self.dressed_numbers += other.dressed_numbers;
        self.words += other.words;
        other.vocabulary.iter().for_each(|word| self.learn(word));
    }

    /// How the column is to be read. In doubt it is numbers, so that its words are errors, not categories.
    pub fn kind(&self) -> Kind {
        let numbers = self.numbers + self.dressed_numbers;
        let has_variety = numbers == 0 || self.vocabulary.len() >= FEWEST_CATEGORIES;
        if self.words > numbers && has_variety { Kind::Word } else { Kind::Number }
    }

    /// Whether some cells were not read as `kind` would read them, so that the column must be read again.
    pub fn contradicts(&self, kind: Kind) -> bool {
        match kind {
            Kind::Word => self.numbers > 0,
            _ => self.words + self.dressed_numbers > 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(numbers: u64, words: &[(&str, u64)]) -> Kind {
        let words: Vec<_> = words.iter().map(|&(word, count)| (word.to_owned(), count)).collect();
        Census::of(numbers, &words).kind()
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
}
