//! Sentences as packed rows: one for each token, and none for padding.

use muster_cpu::mix;

use crate::kernels::Span;

/// The rows of one side.
#[derive(Debug, Default)]
pub struct Tokens {
    /// The word that each row embeds.
    pub words: Vec<u32>,
    pub positions: Vec<u32>,
    /// What each row's dropout masks hash.
    pub keys: Vec<u64>,
    /// Each sentence attending to itself.
    pub spans: Vec<Span>,
}

impl Tokens {
    pub fn with_capacity(rows: usize) -> Self {
        Self {
            words: Vec::with_capacity(rows),
            positions: Vec::with_capacity(rows),
            keys: Vec::with_capacity(rows),
            spans: Vec::with_capacity(rows),
        }
    }

    pub fn rows(&self) -> usize {
        self.words.len()
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.positions.clear();
        self.keys.clear();
        self.spans.clear();
    }

    /// Adds a sentence, and returns its rows.
    pub fn push(&mut self, words: impl Iterator<Item = u32>, key: u64) -> std::ops::Range<usize> {
        let start = self.rows();
        for (position, word) in (0..).zip(words) {
            self.words.push(word);
            self.positions.push(position);
            self.keys.push(mix(key, position.into()));
        }
        self.spans.push(Span { queries: start..self.rows(), keys: start..self.rows() });
        start..self.rows()
    }
}

/// The pairs that one pass computes.
#[derive(Debug)]
pub struct Piece {
    pub(super) source: Tokens,
    pub(super) target: Tokens,
    /// The word that each target row must predict.
    pub(super) labels: Vec<u32>,
    /// Each target attending to its source.
    pub(super) context: Vec<Span>,
    /// What stands before a target.
    start_word: u32,
}

impl Piece {
    /// Room for `rows` tokens on each side.
    pub fn new(rows: usize, start_word: u32) -> Self {
        let [source, target] = [(); 2].map(|()| Tokens::with_capacity(rows));
        Self {
            source,
            target,
            labels: Vec::with_capacity(rows),
            context: Vec::with_capacity(rows),
            start_word,
        }
    }

    pub fn clear(&mut self) {
        self.source.clear();
        self.target.clear();
        self.labels.clear();
        self.context.clear();
    }

    /// Adds a pair whose sides end in `</s>`. `key` decides its dropout.
    pub fn push(&mut self, [source, target]: [&[u32]; 2], key: u64) {
        let keys = self.source.push(source.iter().copied(), mix(key, 0));
        let before_labels = [self.start_word].into_iter().chain(target.iter().copied()).take(target.len());
        let queries = self.target.push(before_labels, mix(key, 1));
        self.labels.extend_from_slice(target);
        self.context.push(Span { queries, keys });
    }
}
