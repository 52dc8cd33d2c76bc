//! The rules by which a new vocabulary normalises text. None applies to its training text, which so comes back
//! unchanged. They only spare later text an `<unk>`, where a character has another form that means the same.
//!
//! They are stored in its file, so a later version of Unicode cannot change the ids of an existing one.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::vocab::sentencepiece::SPACE;

/// From text to its replacement. Where several match, the longest applies.
type Rules = BTreeMap<String, String>;

/// Zero-width space, direction marks and BOM.
const ALSO_SPACES: [char; 5] = ['\u{200b}', '\u{200e}', '\u{200f}', '\u{61c}', '\u{feff}'];

/// The rules that hold for any text: what ends a field or a line is a space, and so is the sign for one.
pub fn separators() -> Rules {
    ['\t', '\n', '\r', SPACE].into_iter().map(|separator| (separator.into(), " ".to_owned())).collect()
}

/// Whether some line or field of `lines` would change if its spaces were squeezed and trimmed.
pub fn has_extra_spaces(lines: &str) -> bool {
    let is_gap = |byte: u8| matches!(byte, b' ' | b'\t' | b'\n');
    let is_extra = |pair: &[u8]| (pair[0] == b' ' && is_gap(pair[1])) | (pair[1] == b' ' && is_gap(pair[0]));
    lines.starts_with(' ') || lines.as_bytes().windows(2).any(is_extra)
}

/// The rules for a training text that has the characters `seen`.
pub fn for_unseen(seen: &FxHashSet<char>) -> Rules {
    let is_seen = |text: &str| text.chars().all(|character| seen.contains(&character));
    let other_widths: FxHashMap<char, char> =
        ('\u{ff01}'..='\u{ff9f}').filter_map(|form| Some((form.nfkd().next()?, form))).collect();
    let mut rules = Rules::new();
    for character in ('\x01'..=char::MAX).filter(|&character| character != ' ') {
        if character.is_whitespace() || ALSO_SPACES.contains(&character) {
            rules.insert(character.into(), " ".to_owned());
        } else if character.is_control() {
            rules.insert(character.into(), String::new());
        } else if decomposes(character) && seen.contains(&character) {
            let is_same = |spelling: &String| spelling.nfkc().eq([character]);
            let spellings = spellings(character, &other_widths).into_iter().filter(is_same);
            rules.extend(spellings.map(|spelling| (spelling, character.into())));
        } else if decomposes(character) {
            let known = forms(character).into_iter().find(|form| is_seen(form));
            rules.extend(known.map(|form| (character.into(), form)));
        }
    }
    rules.retain(|text, _| !is_seen(text));
    rules.extend(separators());
    rules
}

/// What means the same as `character`. Of the compatibility forms only ligatures and widths do: `²` is not `2`.
fn forms(character: char) -> [String; 2] {
    match character {
        '\u{fb00}'..='\u{fb06}' | '\u{ff01}'..='\u{ffee}' => {
            [character.nfkc().collect(), character.nfkd().collect()]
        }
        _ => [character.nfc().collect(), character.nfd().collect()],
    }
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
