//! Which rows are in which leaf.
//!
//! A leaf is a sparse bit set: the words that hold any of its rows, each with a mask. Splitting it takes one
//! vector comparison per word and moves no rows. Rows outside the bag go along at no cost, and are masked
//! out only when rows are listed for a histogram.

use std::ops::Range;

use muster_cpu::{Simd, dispatch};

use crate::bins::{BinnedTable, Code, Codes, PANEL_WIDTH, Panel};
use crate::model::Split;
use crate::simd::{Isa, WORD, positions, prefetch};

/// How many words ahead their codes are asked for.
const LOOKAHEAD: usize = 48;

#[derive(Clone, Copy, Default)]
struct Entry {
    word: usize,
    rows: u64,
}

/// The leaves of a run of rows that starts on a word.
pub struct Partition {
    rows: Range<usize>,
    leaves: Vec<Vec<Entry>>,
    /// The entries of the leaf that a split is making.
    moved: Vec<Entry>,
    listed: Vec<u32>,
    labels: Vec<[u16; WORD]>,
}

impl Partition {
    pub fn new(rows: Range<usize>) -> Self {
        let words = rows.len().div_ceil(WORD);
        Self {
            leaves: Vec::new(),
            moved: vec![Entry::default(); words],
            listed: vec![0; (words + 1) * WORD],
            labels: vec![[0; WORD]; words],
            rows,
        }
    }

    /// Puts all rows in leaf 0.
    pub fn reset(&mut self) {
        let entry = |start: usize| Entry {
            word: start / WORD,
            rows: u64::MAX >> WORD.saturating_sub(self.rows.end - start),
        };
        self.leaves.clear();
        self.leaves.push(self.rows.clone().step_by(WORD).map(entry).collect());
    }

    /// Moves the rows that fail a split's rule to a new leaf.
    pub fn split(&mut self, table: &BinnedTable, split: &Split, simd: Simd) {
        dispatch!(simd, |isa| match &table.panels[split.rule.feature / PANEL_WIDTH] {
            Panel::Narrow(codes) => self.split_by_codes(isa, table, codes, split),
            Panel::Wide(codes) => self.split_by_codes(isa, table, codes, split),
        });
    }

    #[inline(always)]
    fn split_by_codes<C: Code>(
        &mut self,
        isa: impl Isa,
        table: &BinnedTable,
        codes: &Codes<C>,
        split: &Split,
    ) {
        let rule = &split.rule;
        let (edges, column) = (&table.edges[rule.feature], codes.column(rule.feature % PANEL_WIDTH));
        match edges.passing_bins(rule).map(|ends| ends.map(C::of)) {
            Some([low, high]) => {
                self.divide(
                    split.leaf,
                    column,
                    #[inline(always)]
                    |codes, _| C::within(isa, codes, low, high),
                );
            }
            None => {
                let passes = Vec::from_iter(rule.by_bin(edges.bins()));
                let passing = |codes: &[C; WORD], rows| {
                    positions(rows).map(|row| u64::from(passes[codes[row].into()]) << row).sum()
                };
                self.divide(split.leaf, column, passing);
            }
        }
    }

    #[inline(always)]
    fn divide<'a, C: Code>(
        &mut self,
        leaf: usize,
        column: impl Fn(usize) -> &'a [C; WORD],
        passing: impl Fn(&[C; WORD], u64) -> u64,
    ) {
        let (entries, moved) = (&mut self.leaves[leaf][..], &mut self.moved[..]);
        let (mut kept_count, mut moved_count) = (0, 0);
        for index in 0..entries.len() {
            if let Some(ahead) = entries.get(index + LOOKAHEAD) {
                prefetch(column(ahead.word), 0);
            }
            let entry = entries[index];
            let kept = entry.rows & passing(column(entry.word), entry.rows);
            let gone = entry.rows ^ kept;
            // An empty entry is written too, and then overwritten, which needs no branch.
            entries[kept_count] = Entry { rows: kept, ..entry };
            moved[moved_count] = Entry { rows: gone, ..entry };
            kept_count += usize::from(kept != 0);
            moved_count += usize::from(gone != 0);
        }
        self.leaves[leaf].truncate(kept_count);
        self.leaves.push(self.moved[..moved_count].to_vec());
    }

    /// The rows of `leaf` that are in `bag`, in ascending order.
    pub fn list(&mut self, leaf: usize, bag: &[u64], simd: Simd) -> &[u32] {
        let (listed, mut count) = (&mut self.listed[..], 0);
        dispatch!(simd, |isa| {
            for entry in &self.leaves[leaf] {
                let rows = entry.rows & bag[entry.word];
                isa.list(
                    rows,
                    (entry.word * WORD) as u32,
                    listed[count..].first_chunk_mut().expect("a word is spare"),
                );
                count += rows.count_ones() as usize;
            }
        });
        &listed[..count]
    }

    /// Works out [`Partition::labels`], once the last split is made. `names` has the label of each of its leaves.
    pub fn label(&mut self, names: &[u16], simd: Simd) {
        let (labels, first_word) = (&mut self.labels[..], self.rows.start / WORD);
        dispatch!(simd, |isa| {
            for (entries, &name) in self.leaves.iter().zip(names) {
                for entry in entries {
                    isa.paint(&mut labels[entry.word - first_word], entry.rows, name);
                }
            }
        });
    }

    /// Each row's leaf.
    pub fn labels(&self) -> &[u16] {
        &self.labels.as_flattened()[..self.rows.len()]
    }
}
