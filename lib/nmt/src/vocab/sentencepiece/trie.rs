//! A double-array trie in the layout of darts-clone, in which a `.spm` file holds its normalisation rules.
//!
//! A node's child for byte `b` lies at `base ^ b`, and its value at `base`. A unit holds the byte that leads
//! to it, whether it has a value, and `base ^` its own index. A damaged unit only ends a walk.

use std::collections::VecDeque;

use super::proto::{Kind, Piece};

const BLOCK: usize = 256;
const HAS_VALUE: u32 = 1 << 8;
/// The offset is stored without its low byte, which is zero.
const FAR: u32 = 1 << 9;
const NEAR_OFFSETS: usize = 1 << 21;
/// Marks values. Vacant units have it too, so that no byte leads to them, not even NUL.
const IS_VALUE: u32 = 1 << 31;
/// Older vacancies are given up, which bounds the search for a base.
const MOST_VACANCIES: usize = 4 * BLOCK;

pub struct Trie {
    units: Vec<u32>,
}

/// A piece of a text, with its length in bytes.
#[derive(Clone, Copy)]
pub struct Token {
    pub id: u32,
    pub length: usize,
}

impl Trie {
    /// The ids of the pieces of some `kinds`. Some converters add a piece for NUL, which SentencePiece never uses.
    pub fn of_pieces(pieces: &[Piece], kinds: &[Kind]) -> Self {
        let is_wanted =
            |(piece, _): &(&Piece, u32)| kinds.contains(&piece.kind()) && !piece.text.contains('\0');
        let wanted = pieces.iter().zip(0..).filter(is_wanted);
        Self::new(wanted.map(|(piece, id)| (piece.text.as_bytes(), id)).collect())
    }

    /// `entries` have distinct keys, which are not empty and hold no NUL, and values below 2^31.
    pub fn new(mut entries: Vec<(&[u8], u32)>) -> Self {
        entries.sort_unstable();
        let mut layout = Layout::default();
        layout.grow();
        layout.occupy(0, 0);
        // SentencePiece refuses a root whose offset is zero.
        layout.is_base[0] = true;
        let mut pending = vec![(0, 0, &entries[..])];
        while let Some((node, depth, entries)) = pending.pop() {
            let label = |entry: &(&[u8], u32)| entry.0.get(depth).map_or(0, |&byte| usize::from(byte));
            let children = entries.chunk_by(|one, other| label(one) == label(other));
            let base =
                layout.place(node, &children.clone().map(|child| label(&child[0])).collect::<Vec<_>>());
            for child in children {
                match label(&child[0]) {
                    0 => {
                        layout.units[node] |= HAS_VALUE;
                        layout.occupy(base, IS_VALUE | child[0].1);
                    }
                    byte => {
                        layout.occupy(base ^ byte, byte as u32);
                        pending.push((base ^ byte, depth + 1, child));
                    }
                }
            }
        }
        Self { units: layout.units }
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self { units: bytes.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.units.iter().flat_map(|unit| unit.to_le_bytes()).collect()
    }

    /// Calls `found` with the length and the value of each key that `text` starts with, shortest first.
    #[inline]
    pub fn prefixes(&self, text: &[u8], mut found: impl FnMut(usize, u32)) {
        let mut base = self.root();
        for (index, &byte) in text.iter().enumerate() {
            let Some((next, has_value)) = self.child(base, byte) else { return };
            base = next;
            if has_value && let Some(unit) = self.units.get(base) {
                found(index + 1, unit & !IS_VALUE);
            }
        }
    }

    /// The length and the value of the longest key that `text` starts with.
    #[inline]
    pub fn longest(&self, text: &[u8]) -> Option<(usize, u32)> {
        let mut longest = None;
        self.prefixes(text, |length, value| longest = Some((length, value)));
        longest
    }

    /// Whether no key can match at `byte` if ASCII or nothing follows it.
    pub fn ignores_in_ascii(&self, byte: u8) -> bool {
        self.child(self.root(), byte).is_none_or(|(base, has_value)| {
            !has_value && (0..0x80).all(|next| self.child(base, next).is_none())
        })
    }

    #[inline]
    fn root(&self) -> usize {
        self.units.first().map_or(0, |&unit| offset(unit))
    }

    /// The child's base, and whether it has a value.
    #[inline]
    fn child(&self, base: usize, byte: u8) -> Option<(usize, bool)> {
        let index = base ^ usize::from(byte);
        let unit = *self.units.get(index)?;
        (unit & (IS_VALUE | 0xff) == u32::from(byte)).then(|| (index ^ offset(unit), unit & HAS_VALUE != 0))
    }
}

#[inline]
fn offset(unit: u32) -> usize {
    ((unit >> 10) << ((unit & FAR) >> 6)) as usize
}

/// A trie under construction.
#[derive(Default)]
struct Layout {
    units: Vec<u32>,
    is_taken: Vec<bool>,
    /// Two nodes with one base would share their children.
    is_base: Vec<bool>,
    /// Ascending.
    vacancies: VecDeque<usize>,
}

impl Layout {
    /// Adds a block, and returns its start.
    fn grow(&mut self) -> usize {
        let (start, end) = (self.units.len(), self.units.len() + BLOCK);
        self.units.resize(end, IS_VALUE);
        self.is_taken.resize(end, false);
        self.is_base.resize(end, false);
        self.vacancies.extend(start..end);
        self.vacancies.drain(..self.vacancies.len().saturating_sub(MOST_VACANCIES));
        start
    }

    fn occupy(&mut self, index: usize, unit: u32) {
        self.units[index] = unit;
        self.is_taken[index] = true;
        if let Ok(place) = self.vacancies.binary_search(&index) {
            self.vacancies.remove(place);
        }
    }

    /// Gives `node` the first base that has room for all `labels`.
    fn place(&mut self, node: usize, labels: &[usize]) -> usize {
        let fits = |&base: &usize| {
            !self.is_base[base]
                && (base ^ node < NEAR_OFFSETS || (base ^ node).is_multiple_of(BLOCK))
                && labels.iter().all(|label| !self.is_taken[base ^ label])
        };
        let found = self.vacancies.iter().map(|vacancy| vacancy ^ labels.first().unwrap_or(&0)).find(fits);
        let base = found.unwrap_or_else(|| self.grow() + node % BLOCK);
        self.is_base[base] = true;
        self.units[node] |= match base ^ node {
            offset @ ..NEAR_OFFSETS => (offset as u32) << 10,
            offset => (offset as u32) << 2 | FAR,
        };
        base
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_a_scan_finds(
            keys in prop::collection::btree_set("[\x01abé語]{1,4}", 0..200),
            text in "[\0\x01abé語]{0,6}",
        ) {
            let entries: Vec<(&[u8], u32)> = keys.iter().map(String::as_bytes).zip(0..).collect();
            let mut found = Vec::new();
            Trie::new(entries.clone()).prefixes(text.as_bytes(), |length, value| found.push((length, value)));
            let scanned = entries.iter().filter(|(key, _)| text.as_bytes().starts_with(key));
            prop_assert_eq!(found, scanned.map(|&(key, value)| (key.len(), value)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn children_may_lie_far_from_their_parents() {
        let keys: Vec<String> = (0..2200).map(|number| format!("{number:x<1000}")).collect();
        let trie = Trie::new(keys.iter().map(String::as_bytes).zip(0..).collect());
        assert!(trie.units.len() > NEAR_OFFSETS);
        assert!(keys.iter().zip(0..).all(|(key, value)| trie.longest(key.as_bytes()) == Some((1000, value))));
    }
}
