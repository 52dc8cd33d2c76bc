//! The words that a unigram model learns from, in bounded memory.
//!
//! A word here is a stretch of normalised text that no piece may leave, so each distinct one is stored once.
//! When there are too many, the rare ones are thinned out and the survivors take on their weight: counts stay
//! unbiased, frequent words stay exact, and the end of a corpus weighs as much as its start.

use rustc_hash::FxHashMap;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::count::{Counts, tally};
use crate::vocab::sentencepiece::SPACE;
use crate::vocab::sentencepiece::normalizer::Normalizer;

/// In characters. Longer stretches are cut, so that the probability of a word fits a float.
pub const LONGEST_WORD: usize = 32;

/// A piece holds one class only, so that `dog`, `dog.` and `dog2` share theirs.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    /// Chinese characters and kana.
    Ideograph,
    Other,
}

/// None for what belongs to the character before it.
fn class_of(character: char) -> Option<Class> {
    match character {
        'a'..='z' | 'A'..='Z' => Some(Class::Letter),
        '\0'..='\x7f' => Some(Class::Other),
        SPACE | '\u{200c}' | '\u{200d}' => None,
        '\u{3005}'
        | '\u{3041}'..='\u{30fa}'
        | '\u{30fc}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{20000}'..='\u{3ffff}' => Some(Class::Ideograph),
        _ => match character.general_category_group() {
            GeneralCategoryGroup::Letter => Some(Class::Letter),
            GeneralCategoryGroup::Mark => None,
            _ => Some(Class::Other),
        },
    }
}

/// The length in bytes of the word that `text` starts with.
fn word_length(text: &str) -> usize {
    let mut class = None;
    for (count, (index, character)) in text.char_indices().enumerate() {
        let changes_class = class_of(character).is_some_and(|own| *class.get_or_insert(own) != own);
        if changes_class || count == LONGEST_WORD || (character == SPACE && count > 0) {
            return index;
        }
    }
    text.len()
}

/// The words of some lines.
pub fn words_of(lines: &str, normalizer: &Normalizer) -> Counts {
    // A line's end becomes a space, which starts a word just as the start of a line does.
    let mut normal = String::new();
    normalizer.apply(lines, &mut normal);
    let mut rest = normal.as_str();
    tally(std::iter::from_fn(|| {
        let word;
        (word, rest) = rest.split_at(word_length(rest));
        (!word.is_empty()).then_some(word)
    }))
}

pub struct Sample {
    words: FxHashMap<Box<str>, u64>,
    /// Exact counts by code point, so that thinning loses no character.
    characters: Vec<u64>,
    /// The characters in `words`, and the most that it may hold.
    length: usize,
    capacity: usize,
    /// Words that are rarer than this were left to chance.
    threshold: u64,
    thinnings: u64,
}

impl Sample {
    pub fn new(capacity: usize) -> Self {
        let characters = vec![0; char::MAX as usize + 1];
        Self { words: FxHashMap::default(), characters, length: 0, capacity, threshold: 2, thinnings: 0 }
    }

    pub fn add(&mut self, counts: Counts) {
        for (word, count) in counts {
            let length = word.chars().map(|character| self.characters[character as usize] += count).count();
            let total = self.words.entry(word).or_default();
            self.length += if *total == 0 { length } else { 0 };
            *total += count;
        }
        if self.length > self.capacity {
            self.thin();
            // The slack keeps thinnings rare.
            while self.length > self.capacity / 4 * 3 {
                self.threshold += self.threshold / 2;
                self.thin();
            }
        }
    }

    /// A word that was seen `count` times stays with probability `count / threshold`.
    fn thin(&mut self) {
        self.thinnings += 1;
        self.words.retain(|word, count| {
            let stays = xxh3_64_with_seed(word.as_bytes(), self.thinnings) % self.threshold < *count;
            *count = self.threshold.max(*count);
            self.length -= if stays { 0 } else { word.chars().count() };
            stays
        });
    }

    pub fn is_thinned(&self) -> bool {
        self.thinnings > 0
    }

    /// Every character with its count: the space first, since each sentence needs it, then the most frequent.
    pub fn alphabet(&self) -> Vec<(char, u64)> {
        // SentencePiece allows no piece to hold a NUL.
        let counted = ('\x01'..=char::MAX).map(|character| (character, self.characters[character as usize]));
        let mut alphabet: Vec<_> = counted.filter(|&(_, count)| count > 0).collect();
        alphabet.sort_by_key(|&(character, count)| (character != SPACE, std::cmp::Reverse(count)));
        alphabet
    }

    /// In sorted order.
    pub fn into_words(self) -> Counts {
        let mut words: Counts = self.words.into_iter().collect();
        words.sort_unstable();
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_bounds_the_memory_and_keeps_the_weights() {
        let mut sample = Sample::new(40_000);
        for block in 0..100 {
            let side = if block < 50 { "early" } else { "late" };
            let rare = (0..1000).map(|word| (format!("{side}{block}-{word}").into(), 1));
            sample.add(rare.chain([("the".into(), 500)]).collect());
            assert!(sample.length <= 40_000);
        }
        assert!(sample.alphabet().contains(&('y', 50_000)));
        let words = sample.into_words();
        let weight =
            |start| words.iter().filter(|(word, _)| word.starts_with(start)).map(|word| word.1).sum::<u64>();
        assert_eq!(weight("the"), 50_000);
        assert!(["early", "late"].iter().all(|side| weight(side).abs_diff(50_000) < 5000));
    }
}
