//! Byte-pair encoding: neighbours merge while their union is a piece, best score first and then leftmost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::normalizer::Normalizer;
use super::proto::{Kind, Piece};
use super::trie::{Token, Trie};

pub struct Bpe {
    pieces: Trie,
    /// By id: integers in the order of the scores.
    priorities: Vec<i32>,
    is_unused: Vec<bool>,
    unk: u32,
}

/// What starts at a byte of the text.
#[derive(Clone, Copy, Default)]
struct Symbol {
    /// 0 if nothing does.
    length: usize,
    previous: Option<usize>,
    is_user_defined: bool,
}

/// A text part of the way through its merges.
struct Merging<'a> {
    model: &'a Bpe,
    text: &'a [u8],
    symbols: Vec<Symbol>,
    /// Possible merges: priority, start and end. Other merges may have overtaken some.
    agenda: BinaryHeap<(i32, Reverse<usize>, usize)>,
    /// An unused piece is only a step towards longer ones. This is the length of its left part.
    seams: FxHashMap<u32, usize>,
}

impl Bpe {
    pub fn new(pieces: &[Piece], unk: u32) -> Self {
        let priority = |piece: &Piece| match piece.score.to_bits().cast_signed() {
            bits @ ..0 => bits ^ i32::MAX,
            bits => bits,
        };
        Self {
            pieces: Trie::of_pieces(pieces, &[Kind::Normal, Kind::UserDefined, Kind::Unused]),
            priorities: pieces.iter().map(priority).collect(),
            is_unused: pieces.iter().map(|piece| piece.kind() == Kind::Unused).collect(),
            unk,
        }
    }

    /// Fills the empty `tokens` with the pieces of `text`.
    pub fn cut(&self, text: &str, normalizer: &Normalizer, tokens: &mut Vec<Token>) {
        let mut merging = Merging {
            model: self,
            text: text.as_bytes(),
            symbols: vec![Symbol::default(); text.len() + 1],
            agenda: BinaryHeap::with_capacity(text.len()),
            seams: FxHashMap::default(),
        };
        let (mut start, mut previous) = (0, None);
        while let Some(character) = text[start..].chars().next() {
            let symbol = normalizer.symbol_at(&text[start..]);
            let length = symbol.unwrap_or(character.len_utf8());
            merging.symbols[start] = Symbol { length, previous, is_user_defined: symbol.is_some() };
            merging.consider(previous);
            (start, previous) = (start + length, Some(start));
        }
        merging.merge();
        merging.collect(tokens);
    }

    fn id(&self, text: &[u8]) -> Option<u32> {
        self.pieces.longest(text).filter(|&(length, _)| length == text.len()).map(|(_, id)| id)
    }
}

impl Merging<'_> {
    /// Notes whether the symbol at `start` can merge with the next.
    fn consider(&mut self, start: Option<usize>) {
        let Some(start) = start else { return };
        let left = self.symbols[start];
        let right = self.symbols[start + left.length];
        if right.length == 0 || left.is_user_defined || right.is_user_defined {
            return;
        }
        let end = start + left.length + right.length;
        if let Some(id) = self.model.id(&self.text[start..end]) {
            self.agenda.push((self.model.priorities[id as usize], Reverse(start), end));
            if self.model.is_unused[id as usize] {
                self.seams.insert(id, left.length);
            }
        }
    }

    fn merge(&mut self) {
        while let Some((_, Reverse(start), end)) = self.agenda.pop() {
            let middle = start + self.symbols[start].length;
            if start < middle && middle < end && middle + self.symbols[middle].length == end {
                self.symbols[start].length = end - start;
                self.symbols[middle].length = 0;
                self.symbols[end].previous = Some(start);
                self.consider(self.symbols[start].previous);
                self.consider(Some(start));
            }
        }
    }

    /// Lists the symbols, with the unused ones taken apart again.
    fn collect(mut self, tokens: &mut Vec<Token>) {
        let mut start = 0;
        while let length @ 1.. = self.symbols[start].length {
            let id = self.model.id(&self.text[start..start + length]).unwrap_or(self.model.unk);
            let is_unused = self.model.is_unused[id as usize];
            if is_unused && let Some(&seam) = self.seams.get(&id) {
                self.symbols[start].length = seam;
                self.symbols[start + seam].length = length - seam;
            } else {
                tokens.push(Token { id: if is_unused { self.model.unk } else { id }, length });
                start += length;
            }
        }
    }
}
