//! Rows as a model sees them: a number for each feature, and NaN where there is none.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use muster_collective::Collective;
use muster_formats::table::Table;
use serde::{Deserialize, Serialize};

use super::{Remark, Schema};

/// This rank's rows of a table.
#[derive(Clone)]
pub struct Dataset {
    table: Arc<Table>,
    /// The rows of the table that are in use.
    rows: Vec<u32>,
    targets: Vec<f64>,
    /// For each feature of words, the value of each of the table's words.
    categories: Vec<Option<Vec<f64>>>,
    /// One more feature, after the schema's, for each row of the table.
    added: Option<Vec<f64>>,
    /// The sides that the table lacks, which are 1 in every row.
    pub(super) absent_sides: Vec<usize>,
    pub(super) remarks: Option<Vec<Remark>>,
}

/// Cells of one feature whose words are not among its categories, or are not the numbers it was declared to hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stranger {
    /// The feature's position in the schema.
    pub feature: usize,
    /// The first such word.
    pub word: String,
    /// How many cells there are.
    pub cells: u64,
}

impl Dataset {
    /// All rows of a table whose columns start with [`Schema::feature_requests`].
    pub fn unlabelled(table: Table, schema: &Schema) -> Self {
        let categories = (schema.features.iter().enumerate())
            .map(|(index, feature)| Some(values_of_words(table.words(index), feature.categories.as_ref()?)))
            .collect();
        Self {
            rows: (0..table.rows() as u32).collect(),
            table: table.into(),
            targets: Vec::new(),
            categories,
            added: None,
            absent_sides: Vec::new(),
            remarks: None,
        }
    }

    /// The rows that have a target, of a table read by [`Schema::labelled_requests`].
    pub fn labelled(table: Table, schema: &Schema) -> Self {
        let mut targets = table.values(schema.features.len());
        let mut dataset = Self::unlabelled(table, schema);
        dataset.rows.retain(|&row| !targets[row as usize].is_nan());
        targets.retain(|target| !target.is_nan());
        Self { targets, ..dataset }
    }

    /// How many rows are in use.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// How many rows were left out for having no target.
    pub fn rows_without_target(&self) -> usize {
        self.table.rows() - self.rows.len()
    }

    /// The table that it was made from.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Each row's target, if it is labelled.
    pub fn targets(&self) -> &[f64] {
        &self.targets
    }

    /// The targets, without the memory of the features.
    pub fn into_targets(self) -> Vec<f64> {
        self.targets
    }

    /// The words that count as missing because the schema lacks them.
    pub fn strangers(&self) -> impl Iterator<Item = Stranger> {
        self.categories.iter().enumerate().filter_map(|(feature, values)| {
            if let Some((word, cells)) = self.table.strays(feature).cloned() {
                return Some(Stranger { feature, word, cells });
            }
            let words = self.table.words(feature).iter().zip(values.as_ref()?);
            let mut unknown = words.filter(|(_, value)| value.is_nan()).map(|(word, _)| word);
            let (word, cells) = unknown.next()?.clone();
            Some(Stranger { feature, word, cells: cells + unknown.map(|(_, cells)| cells).sum::<u64>() })
        })
    }

    /// What is odd about the features on all ranks together, if the schema was inferred from this table.
    pub fn remarks(&self) -> Option<&[Remark]> {
        self.remarks.as_deref()
    }

    pub(crate) fn features(&self) -> usize {
        self.categories.len() + usize::from(self.added.is_some())
    }

    /// The numbers that this rank's rows have among those of all ranks, and how many those are.
    pub(crate) fn numbers_among_all(&self, collective: &dyn Collective) -> (std::ops::Range<u64>, u64) {
        let counts = collective.gather(self.rows() as u64);
        let first: u64 = counts[..collective.rank()].iter().sum();
        (first..first + self.rows() as u64, counts.iter().sum())
    }

    /// The rows for which `keep` holds, which is given their positions.
    pub(crate) fn subset(&self, keep: impl Fn(usize) -> bool) -> Self {
        let (rows, targets) =
            (0..self.rows()).filter(|&row| keep(row)).map(|row| (self.rows[row], self.targets[row])).unzip();
        Self {
            table: self.table.clone(),
            rows,
            targets,
            categories: self.categories.clone(),
            added: self.added.clone(),
            absent_sides: self.absent_sides.clone(),
            remarks: None,
        }
    }

    /// Frees the table. Only the targets may be used afterwards.
    pub(crate) fn forget_features(&mut self) {
        (self.table, self.rows, self.added) = (Arc::default(), Vec::new(), None);
    }

    /// The same rows with other targets, and with `feature` after the schema's features.
    pub(crate) fn recast(self, targets: Vec<f64>, feature: &[f64]) -> Self {
        let mut added = vec![0.0; self.table.rows()];
        self.rows.iter().zip(feature).for_each(|(&row, &value)| added[row as usize] = value);
        Self { targets, added: Some(added), ..self }
    }

    /// Each row's value in the `index`th [`Side`](super::Side), and the words that the values stand for, if any.
    pub(crate) fn side(&self, index: usize) -> (Vec<f64>, &[(String, u64)]) {
        if self.absent_sides.contains(&index) {
            return (vec![1.0; self.rows()], &[]);
        }
        let (column, mut values) = (self.categories.len() + 1 + index, vec![0.0; self.rows()]);
        self.table.gather(column, &self.rows, &mut values);
        (values, self.table.words(column))
    }

    /// What [`Dataset::gather`] calls each row.
    pub(crate) fn handles(&self) -> &[u32] {
        &self.rows
    }

    /// Copies a feature's values at some ascending [`Dataset::handles`] to the start of `out`.
    pub(crate) fn gather(&self, feature: usize, handles: &[u32], out: &mut [f64]) {
        if let Some(added) = self.added.as_ref().filter(|_| feature == self.categories.len()) {
            return out.iter_mut().zip(handles).for_each(|(value, &row)| *value = added[row as usize]);
        }
        self.table.gather(feature, handles, out);
        if let Some(values) = &self.categories[feature] {
            for value in out[..handles.len()].iter_mut().filter(|value| !value.is_nan()) {
                *value = values[*value as usize];
            }
        }
    }
}

/// Each word's position among `categories`, or NaN.
fn values_of_words(words: &[(String, u64)], categories: &[String]) -> Vec<f64> {
    let numbered =
        || categories.iter().map(String::as_str).zip((0..categories.len()).map(|value| value as f64));
    let exact: HashMap<&str, f64> = numbered().collect();
    let respelt = LazyCell::new(|| {
        numbered().rev().map(|(word, value)| (plain(word), value)).collect::<HashMap<_, _>>()
    });
    let value = |word: &str| exact.get(word).or_else(|| (*respelt).get(plain(word))).copied();
    words.iter().map(|(word, _)| value(word).unwrap_or(f64::NAN)).collect()
}

/// One spelling for what programs write in several: pandas turns 7 into `7.0` in a column with gaps.
fn plain(word: &str) -> &str {
    let integer = word.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
    integer
        .or_else(|| ["true", "false"].into_iter().find(|name| word.eq_ignore_ascii_case(name)))
        .unwrap_or(word)
}
