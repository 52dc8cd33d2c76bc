//! BLEU and chrF of a corpus, equal to sacreBLEU's.
//!
//! Each is a row of integer counts, so that ranks can score their own sentences and sum the rows.

mod bleu;
mod chrf;
#[cfg(test)]
mod tests;
mod tokeniser;

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub use bleu::Bleu;
pub use chrf::Chrf;
pub use tokeniser::Tokeniser;

/// What Python's `str.split` splits on: Unicode's white space and the four ASCII separators.
fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// How many n-grams of `order` items there are in `items`.
fn ngrams<T>(items: &[T], order: usize) -> i64 {
    items.windows(order).len() as i64
}

/// How many n-grams of `hypothesis` find a partner of their own in `reference`.
fn matches<T: Eq + Hash>(hypothesis: &[T], reference: &[T], order: usize) -> i64 {
    let mut unused: FxHashMap<&[T], i64> = FxHashMap::default();
    for ngram in reference.windows(order) {
        *unused.entry(ngram).or_default() += 1;
    }
    let mut found = 0;
    for ngram in hypothesis.windows(order) {
        if let Some(left @ 1..) = unused.get_mut(ngram) {
            *left -= 1;
            found += 1;
        }
    }
    found
}
