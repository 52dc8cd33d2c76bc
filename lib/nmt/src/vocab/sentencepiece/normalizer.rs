//! What SentencePiece does to text before cutting it: rules replace characters, and spaces become `▁`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::proto::NormalizerSpec;
use super::trie::Trie;
use crate::vocab::format::hash_field;

/// Stands for a space in pieces.
pub const SPACE: char = '▁';

pub struct Normalizer {
    /// From text to the start of its replacement.
    rules: Trie,
    /// Each ends in NUL.
    replacements: String,
    /// The user-defined symbols, which no rule changes.
    symbols: Trie,
    /// The bytes that are simply copied when ASCII follows them.
    is_plain: [bool; 256],
    space: char,
    adds_space: bool,
    space_is_suffix: bool,
    pub squeezes_spaces: bool,
}

impl Normalizer {
    /// None if the rules are damaged.
    pub fn new(spec: &NormalizerSpec, space_is_suffix: bool, symbols: Trie) -> Option<Self> {
        let (rules, replacements) =
            if spec.charsmap.is_empty() { (&[][..], "") } else { split(&spec.charsmap)? };
        let rules = Trie::from_bytes(rules);
        let is_plain = std::array::from_fn(|byte| {
            let byte = byte as u8;
            byte.is_ascii_graphic() && rules.ignores_in_ascii(byte) && symbols.ignores_in_ascii(byte)
        });
        Some(Self {
            rules,
            replacements: replacements.to_owned(),
            symbols,
            is_plain,
            space: if spec.escape_whitespaces() { SPACE } else { ' ' },
            adds_space: spec.add_dummy_prefix(),
            space_is_suffix,
            squeezes_spaces: spec.remove_extra_whitespaces(),
        })
    }

    /// The length of the longest user-defined symbol that `text` starts with.
    pub fn symbol_at(&self, text: &str) -> Option<usize> {
        self.symbols.longest(text.as_bytes()).map(|(length, _)| length)
    }

    /// Replaces the contents of `out` with the normal form of `text`.
    pub fn apply<'a>(&'a self, mut text: &'a str, out: &mut String) {
        out.clear();
        while self.squeezes_spaces
            && let Some((" ", rest)) = self.step(text)
        {
            text = rest;
        }
        if text.is_empty() {
            return;
        }
        if self.adds_space && !self.space_is_suffix {
            out.push(self.space);
        }
        let mut drops_space = self.squeezes_spaces;
        loop {
            let (plain, rest) = text.split_at(self.plain_length(text.as_bytes()));
            out.push_str(plain);
            drops_space &= plain.is_empty();
            let Some((replacement, rest)) = self.step(rest) else { break };
            let replacement = if drops_space { replacement.trim_start_matches(' ') } else { replacement };
            for character in replacement.chars() {
                out.push(if character == ' ' { self.space } else { character });
                drops_space = self.squeezes_spaces && character == ' ';
            }
            text = rest;
        }
        if self.squeezes_spaces {
            out.truncate(out.trim_end_matches(self.space).len());
        }
        if self.adds_space && self.space_is_suffix {
            out.push(self.space);
        }
    }

    /// How many leading bytes need no search for a rule. The letter before a combining accent does.
    fn plain_length(&self, text: &[u8]) -> usize {
        match text.iter().position(|&byte| !self.is_plain[usize::from(byte)]) {
            Some(end) if text[end].is_ascii() => end,
            Some(end) => end.saturating_sub(1),
            None => text.len(),
        }
    }

    /// What the start of `text` becomes, and the text after it.
    #[inline]
    fn step<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let first = text.chars().next()?;
        if let Some(length) = self.symbol_at(text) {
            return Some(text.split_at(length));
        }
        let replaced = self.rules.longest(text.as_bytes()).and_then(|(length, start)| {
            let (replacement, _) = self.replacements.get(start as usize..)?.split_once('\0')?;
            Some((replacement, text.get(length..)?))
        });
        Some(replaced.unwrap_or_else(|| text.split_at(first.len_utf8())))
    }

    /// Whether decoding drops a space at the start of a text.
    pub fn strips_first_space(&self) -> bool {
        self.adds_space || self.squeezes_spaces
    }

    pub fn hash(&self, hasher: &mut Xxh3) {
        hash_field(hasher, &self.rules.to_bytes());
        hash_field(hasher, self.replacements.as_bytes());
        let options = [self.space == SPACE, self.adds_space, self.space_is_suffix, self.squeezes_spaces];
        hasher.update(&options.map(u8::from));
    }
}

/// A "precompiled charsmap" is the length of a trie, the trie, and the replacements.
fn split(charsmap: &[u8]) -> Option<(&[u8], &str)> {
    let (length, rest) = charsmap.split_first_chunk()?;
    let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((trie, str::from_utf8(replacements).ok().filter(|text| text.ends_with('\0'))?))
}

/// The charsmap that replaces each key of `rules` with its value.
pub fn compile(rules: &BTreeMap<String, String>) -> Vec<u8> {
    let mut replacements = Vec::new();
    let mut starts = FxHashMap::default();
    let mut entries = Vec::new();
    for (text, replacement) in rules {
        let start = *starts.entry(replacement).or_insert_with(|| {
            let start = replacements.len() as u32;
            replacements.extend(replacement.bytes().chain([0]));
            start
        });
        entries.push((text.as_bytes(), start));
    }
    let trie = Trie::new(entries).to_bytes();
    [&(trie.len() as u32).to_le_bytes()[..], &trie, &replacements].concat()
}
