//! The rules of a new vocabulary: NFKC, with control characters removed and odd spaces made plain.
//!
//! They are stored in its file, so a later version of Unicode cannot change the ids of an existing one.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::vocab::sentencepiece::SPACE;

/// Zero-width space, direction marks, BOM and U+FFFD. The zero-width joiners stay: Persian needs them.
const ALSO_SPACES: [char; 7] = [SPACE, '\u{200b}', '\u{200e}', '\u{200f}', '\u{61c}', '\u{feff}', '\u{fffd}'];
/// Japanese uses it as a dash, which `~` is not.
const FULLWIDTH_TILDE: char = '\u{ff5e}';

/// From text to its replacement. Where several match, the longest applies.
pub fn rules() -> BTreeMap<String, String> {
    let other_widths: FxHashMap<char, char> =
        ('\u{ff01}'..='\u{ff9f}').filter_map(|form| Some((form.nfkd().next()?, form))).collect();
    let mut rules = BTreeMap::new();
    for character in
        ('\x01'..=char::MAX).filter(|&character| character != ' ' && character != FULLWIDTH_TILDE)
    {
        if character.is_whitespace() || ALSO_SPACES.contains(&character) {
            rules.insert(character.into(), " ".to_owned());
        } else if character.is_control() {
            rules.insert(character.into(), String::new());
        } else if decomposes(character) {
            let normal: String = character.nfkc().collect();
            if normal.chars().ne([character]) {
                rules.insert(character.into(), normal);
                continue;
            }
            for spelling in spellings(character, &other_widths) {
                if spelling.nfkc().eq([character]) {
                    rules.insert(spelling, normal.clone());
                }
            }
        }
    }
    rules
}

fn decomposes(character: char) -> bool {
    let mut changes = false;
    decompose_compatible(character, |part| changes |= part != character);
    changes
}

/// Ways in which a composed character may be typed: in parts, partly composed, or in half or full width.
fn spellings(character: char, other_widths: &FxHashMap<char, char>) -> Vec<String> {
    let mut parts: Vec<char> = character.nfd().collect();
    let mut spellings = vec![parts.iter().collect()];
    spellings.push(parts.iter().map(|part| other_widths.get(part).unwrap_or(part)).collect());
    // Two accents come in either order. Hangul, whose parts are no marks, would double the table.
    if parts.len() > 2 && is_combining_mark(parts[1]) {
        for _ in 0..2 {
            for composed in 1..parts.len() {
                let (head, tail) = parts.split_at(composed);
                spellings.push(head.iter().copied().nfc().chain(tail.iter().copied()).collect());
            }
            parts[1..].reverse();
        }
    }
    spellings
}
