//! A column of sentences, as the terms of each: its words, and pairs of words in a row.

use std::cmp::Reverse;
use std::collections::HashMap;

use muster_collective::{Collective, Reduction};
use rayon::prelude::*;

use super::categories::Vocabulary;
use crate::random::{Purpose, Stream};

/// Cells are sentences if they have this many words on average, and one in this many differs from the others.
const FEWEST_WORDS: u64 = 3;
const DIFFERENT_ONE_IN: u64 = 5;
const FEWEST_DIFFERENT: u64 = 20;
/// Terms are counted in about so many different cells.
const COUNTED_CELLS: f64 = 50_000.0;
const MOST_TERMS: usize = 50_000;

/// One cell.
#[derive(Default)]
pub struct Text {
    pub words: usize,
    /// The positions of those of its terms that are known, in ascending order.
    pub terms: Vec<u32>,
}

/// Chinese and Japanese put no spaces between words, so each of their signs counts as one.
fn stands_alone(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Calls `visit` with each term of `cell`, in lower case, and returns the count of its words.
fn for_each_term(cell: &str, mut visit: impl FnMut(&str)) -> usize {
    let cell = cell.to_lowercase().replace(['\'', '’'], "");
    let runs = cell.split(|letter: char| !letter.is_alphanumeric());
    let (mut pair, mut count) = (String::new(), 0);
    for word in runs.flat_map(|run| run.split_inclusive(stands_alone)) {
        visit(word);
        if count > 0 {
            pair.extend([" ", word]);
            visit(&pair);
        }
        word.clone_into(&mut pair);
        count += 1;
    }
    count
}

/// Whether a column is sentences, of which this rank has these different `cells`.
pub fn is_text(cells: &[(String, u64)], all: &Vocabulary, collective: &dyn Collective) -> bool {
    // Dashes and dots also divide codes, so only spaces count here.
    let words = |cell: &str| cell.split_whitespace().count() + cell.matches(stands_alone).count() / 2;
    let own = || cells.iter().map(|(cell, count)| (words(cell) as u64 * count) as i64).sum();
    all.different >= FEWEST_DIFFERENT
        && all.different * DIFFERENT_ONE_IN >= all.cells
        && collective.reduce(Reduction::Sum, own()) as u64 >= FEWEST_WORDS * all.cells
}

/// The most frequent terms that more than one cell has.
pub fn agree_on_terms(cells: &[(String, u64)], all: &Vocabulary, collective: &dyn Collective) -> Vec<String> {
    let share = COUNTED_CELLS / all.different as f64;
    // Each term's count, and the last cell that had it.
    let mut own = HashMap::<String, (u64, usize)>::new();
    for (at, (cell, count)) in cells.iter().enumerate() {
        if Stream::new(0, Purpose::Groups).fork_by_text(cell).chance(0, share) {
            for_each_term(cell, |term| match own.get_mut(term) {
                Some((_, last)) if *last == at => {}
                Some(found) => *found = (found.0 + count, at),
                None => _ = own.insert(term.to_owned(), (*count, at)),
            });
        }
    }
    let mut counts = HashMap::<String, u64>::new();
    for (term, (count, _)) in collective.gather(own).into_iter().flatten() {
        *counts.entry(term).or_default() += count;
    }
    let recurring = counts.into_iter().filter(|(_, count)| *count > 1);
    let mut ranked = Vec::from_iter(recurring.map(|(term, count)| (Reverse(count), term)));
    ranked.par_sort_unstable();
    ranked.into_iter().take(MOST_TERMS).map(|(_, term)| term).collect()
}

impl Text {
    /// Each of the `cells`, by the `positions` of the known terms.
    pub fn of(cells: &[(String, u64)], positions: &HashMap<&str, u32>) -> Vec<Self> {
        let text = |(cell, _): &(String, u64)| {
            let mut terms = Vec::new();
            let words = for_each_term(cell, |term| terms.extend(positions.get(term)));
            terms.sort_unstable();
            terms.dedup();
            Self { words, terms }
        };
        cells.par_iter().map(text).collect()
    }

    /// A whole number that is the same for texts which the trees cannot tell apart.
    pub fn identity(&self) -> f64 {
        let hash =
            self.terms.iter().fold(Stream::new(0, Purpose::Related), |hash, &term| hash.fork(term.into()));
        (hash.bits(self.words as u64) >> 11) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_words_and_their_pairs() {
        let mut terms = Vec::new();
        assert_eq!(for_each_term("Don't  BUY, 好吃!", |term| terms.push(term.to_owned())), 4);
        assert_eq!(terms, ["dont", "buy", "dont buy", "好", "buy 好", "吃", "好 吃"]);
    }
}
