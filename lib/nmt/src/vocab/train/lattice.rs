//! All the ways to cut the sampled words into candidate pieces.
//!
//! The pieces that start at a character are prefixes of one another. So each character names only the longest,
//! each piece names the next shorter one, and training never searches for a string.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::count::Counts;

/// In characters, as in SentencePiece.
const LONGEST_PIECE: usize = 16;
/// How many candidates of several characters training starts from, unless the vocabulary is very large.
const SEEDS: usize = 1_000_000;
const NONE: u32 = u32::MAX;

pub struct Word {
    pub span: Range<u32>,
    pub count: u64,
}

#[derive(Clone, Copy)]
pub struct Candidate {
    /// One place where it occurs.
    start: u32,
    length: u32,
    /// Its longest proper prefix among the candidates.
    shorter: u32,
}

impl Candidate {
    pub fn span(&self) -> Range<u32> {
        self.start..self.start + self.length
    }

    pub fn length(&self) -> usize {
        self.length as usize
    }
}

pub struct Lattice {
    /// The words, end to end.
    text: Vec<char>,
    pub words: Vec<Word>,
    /// Each comes after its prefixes.
    pub candidates: Vec<Candidate>,
    /// For each character of `text`, the longest candidate that starts there.
    longest: Vec<u32>,
}

/// The text from a character to the end of its word, or as much as a piece can hold.
struct Suffix {
    start: u32,
    length: u32,
    word: u32,
}

/// A string that the sorted suffixes in `ranks` start with.
struct Repeat {
    ranks: Range<u32>,
    length: u32,
    count: u64,
}

impl Lattice {
    /// Also returns how often each candidate occurs. Words are broken at characters outside `alphabet`.
    pub fn new(counts: Counts, alphabet: &[char], size: usize) -> (Self, Vec<u64>) {
        let known: FxHashSet<char> = alphabet.iter().copied().collect();
        let (mut text, mut words) = (Vec::new(), Vec::new());
        let mut add = |word: &str, count| {
            let start = text.len() as u32;
            text.extend(word.chars());
            words.push(Word { span: start..text.len() as u32, count });
        };
        for (word, count) in counts {
            word.split(|character| !known.contains(&character)).for_each(|part| add(part, count));
        }
        // A character that the sample lost still needs its piece.
        alphabet.iter().for_each(|character| add(&character.to_string(), 0));

        let mut lattice = Self { longest: vec![NONE; text.len()], text, words, candidates: Vec::new() };
        let suffixes = lattice.sorted_suffixes();
        let mut seeds =
            lattice.repeats(&suffixes, SEEDS.max(size.saturating_mul(4)).saturating_add(alphabet.len()));
        seeds.par_sort_unstable_by_key(|seed| (seed.ranks.start, seed.length));
        lattice.link(&suffixes, &seeds);
        (lattice, seeds.iter().map(|seed| seed.count).collect())
    }

    pub fn characters(&self, span: Range<u32>) -> &[char] {
        &self.text[span.start as usize..span.end as usize]
    }

    fn spelling(&self, suffix: &Suffix) -> &[char] {
        self.characters(suffix.start..suffix.start + suffix.length)
    }

    fn sorted_suffixes(&self) -> Vec<Suffix> {
        let mut suffixes = Vec::with_capacity(self.text.len());
        for (Word { span, .. }, word) in self.words.iter().zip(0..) {
            let length = |start: u32| (span.end - start).min(LONGEST_PIECE as u32);
            suffixes.extend(span.clone().map(|start| Suffix { start, length: length(start), word }));
        }
        // The order of equal suffixes changes no piece.
        suffixes.par_sort_unstable_by(|one, other| self.spelling(one).cmp(self.spelling(other)));
        suffixes
    }

    /// The characters, and the strings that cover the most text among those that occur twice and cannot be
    /// made longer for free. These are the nodes of the suffix tree.
    fn repeats(&self, suffixes: &[Suffix], most: usize) -> Vec<Repeat> {
        let keep_best = |repeats: &mut Vec<Repeat>| {
            if repeats.len() > most {
                repeats.select_nth_unstable_by_key(most, |Repeat { ranks, length, count }| {
                    (*length > 1, Reverse(count * u64::from(*length)), ranks.start, *length)
                });
                repeats.truncate(most);
            }
        };
        let mut repeats = Vec::new();
        // For each prefix of the last suffix: the first rank that has it, and the weight of the ranks before.
        let mut open: Vec<(u32, u64)> = Vec::new();
        let (mut last, mut weight): (&[char], u64) = (&[], 0);
        for rank in 0..=suffixes.len() as u32 {
            let suffix = suffixes.get(rank as usize);
            let spelling = suffix.map_or(&[][..], |suffix| self.spelling(suffix));
            let shared = last.iter().zip(spelling).take_while(|(one, other)| one == other).count();
            let mut longer_first = NONE;
            for (index, (first, before)) in open.drain(shared..).enumerate().rev() {
                let (length, count) = ((shared + index + 1) as u32, weight - before);
                if length == 1 || (count > 1 && first != longer_first) {
                    repeats.push(Repeat { ranks: first..rank, length, count });
                }
                longer_first = first;
            }
            if repeats.len() / 2 > most {
                keep_best(&mut repeats);
            }
            open.resize(spelling.len(), (rank, weight));
            weight += suffix.map_or(0, |suffix| self.words[suffix.word as usize].count);
            last = spelling;
        }
        keep_best(&mut repeats);
        repeats
    }

    /// Makes the `seeds`, which are in alphabetical order, the candidates.
    fn link(&mut self, suffixes: &[Suffix], seeds: &[Repeat]) {
        let mut enclosing: Vec<u32> = Vec::new();
        for (suffix, rank) in suffixes.iter().zip(0..) {
            while enclosing.pop_if(|seed| seeds[*seed as usize].ranks.end <= rank).is_some() {}
            while let Some(seed) = seeds.get(self.candidates.len()).filter(|seed| seed.ranks.start == rank) {
                let shorter = enclosing.last().copied().unwrap_or(NONE);
                enclosing.push(self.candidates.len() as u32);
                self.candidates.push(Candidate { start: suffix.start, length: seed.length, shorter });
            }
            self.longest[suffix.start as usize] = enclosing.last().copied().unwrap_or(NONE);
        }
    }

    /// The index and the length of each candidate that starts at `position`, longest first.
    #[inline]
    pub fn starting_at(&self, position: u32) -> impl Iterator<Item = (usize, usize)> {
        let mut next = self.longest[position as usize];
        std::iter::from_fn(move || {
            let (index, candidate) = (next as usize, self.candidates.get(next as usize)?);
            next = candidate.shorter;
            Some((index, candidate.length()))
        })
    }

    /// Keeps and renumbers the candidates that stay. Every single character must.
    pub fn retain(&mut self, stays: &[bool]) {
        // What takes each old candidate's place: itself, or the longest prefix that stays.
        let mut heirs: Vec<u32> = Vec::with_capacity(stays.len());
        for (candidate, &stays) in std::mem::take(&mut self.candidates).into_iter().zip(stays) {
            let shorter = heirs.get(candidate.shorter as usize).copied().unwrap_or(NONE);
            heirs.push(if stays { self.candidates.len() as u32 } else { shorter });
            self.candidates.extend(stays.then_some(Candidate { shorter, ..candidate }));
        }
        self.longest.par_iter_mut().for_each(|longest| *longest = heirs[*longest as usize]);
    }
}
