//! Rows as a model sees them: a number for each feature, and NaN where there is none.

use std::sync::Arc;

use muster_collective::Collective;
use muster_formats::spelling::excerpt;
use muster_table::Table;
use serde::{Deserialize, Serialize};

use super::categories::Meaning;
use super::{Remark, Schema};

/// This rank's rows of a table.
#[derive(Clone)]
pub struct Dataset {
    table: Arc<Table>,
    /// The rows of the table that are in use.
    rows: Vec<u32>,
    targets: Vec<f64>,
    /// For each feature of words, the meaning of each of the table's words.
    categories: Vec<Option<Arc<[Meaning]>>>,
    /// What stands in each feature's gaps, or NaN. It is empty if nothing does.
    fillings: Vec<f64>,
    /// How many of the table's rows sum up others.
    totals: usize,
    /// One more feature, after the schema's, for each row of the table.
    added: Option<Vec<f64>>,
    /// The sides that the table lacks, which are 1 in every row.
    pub(super) absent_sides: Vec<usize>,
    pub(super) remarks: Option<Vec<Remark>>,
}

/// Why a model does not know some cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    /// Their words are not among its categories, or are not the numbers that it was declared to hold.
    Unknown,
    /// Their words differ only in letter case from several categories, and count as the most frequent.
    Doubtful,
    /// They are missing, which no cell was in training.
    Gap,
}

/// Cells of one feature that a model does not know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stranger {
    /// The feature's position in the schema.
    pub feature: usize,
    /// What is strange about them.
    pub cause: Cause,
    /// The first such word.
    pub word: String,
    /// How many cells there are.
    pub cells: u64,
}

impl Dataset {
    /// All rows of a table whose columns start with [`Schema::feature_requests`].
    pub fn unlabelled(table: Table, schema: &Schema) -> Self {
        let categories = (schema.features.iter().enumerate())
            .map(|(index, feature)| {
                Some(Meaning::of(table.words(index), feature.categories.as_ref()?).into())
            })
            .collect();
        Self {
            rows: (0..table.rows() as u32).collect(),
            table: table.into(),
            targets: Vec::new(),
            categories,
            fillings: Vec::new(),
            totals: 0,
            added: None,
            absent_sides: Vec::new(),
            remarks: None,
        }
    }

    /// The rows that have a target, of a table read by [`Schema::labelled_requests`].
    pub fn labelled(table: Table, schema: &Schema) -> Self {
        Self::without_totals(table, schema, &[])
    }

    /// The same, without the rows that are `totals`.
    pub(super) fn without_totals(table: Table, schema: &Schema, totals: &[u32]) -> Self {
        let mut targets = table.values(schema.features.len());
        totals.iter().for_each(|&row| targets[row as usize] = f64::NAN);
        let mut dataset = Self::unlabelled(table, schema);
        dataset.rows.retain(|&row| !targets[row as usize].is_nan());
        targets.retain(|target| !target.is_nan());
        Self { targets, totals: totals.len(), ..dataset }
    }

    /// How many rows are in use.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// How many rows were left out for having no target.
    pub fn rows_without_target(&self) -> usize {
        self.table.rows() - self.rows.len() - self.totals
    }

    /// How many rows were left out for being sums of others.
    pub fn totals(&self) -> usize {
        self.totals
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

    /// The words that are not, or not surely, among the schema's.
    pub fn strangers(&self) -> impl Iterator<Item = Stranger> {
        self.categories.iter().enumerate().flat_map(|(feature, meanings)| {
            let among_words = |fits: fn(&Meaning) -> bool| {
                let words = self.table.words(feature).iter().zip(meanings.as_deref()?);
                let mut found =
                    words.filter(|((_, cells), meaning)| *cells > 0 && fits(meaning)).map(|(word, _)| word);
                let (word, cells) = found.next()?;
                Some((excerpt(word).into_owned(), cells + found.map(|(_, cells)| cells).sum::<u64>()))
            };
            let unknown = self
                .table
                .strays(feature)
                .cloned()
                .or_else(|| among_words(|meaning| *meaning == Meaning::Unknown));
            let guessed = among_words(|meaning| matches!(meaning, Meaning::Guess(_)));
            let stranger = move |(cause, found): (_, Option<_>)| {
                found.map(|(word, cells)| Stranger { feature, cause, word, cells })
            };
            [(Cause::Unknown, unknown), (Cause::Doubtful, guessed)].into_iter().filter_map(stranger)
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
        Self { rows, targets, ..self.rows_at(&[]) }
    }

    /// The rows at some ascending positions, without their targets.
    pub(super) fn rows_at(&self, positions: &[usize]) -> Self {
        Self {
            table: self.table.clone(),
            rows: positions.iter().map(|&row| self.rows[row]).collect(),
            targets: Vec::new(),
            categories: self.categories.clone(),
            fillings: self.fillings.clone(),
            totals: self.totals,
            added: self.added.clone(),
            absent_sides: self.absent_sides.clone(),
            remarks: None,
        }
    }

    /// Gives some features a value each in place of their missing ones.
    pub(super) fn fill_gaps(&mut self, values: impl Iterator<Item = (usize, f64)>) {
        self.fillings.resize(self.categories.len(), f64::NAN);
        values.for_each(|(feature, value)| self.fillings[feature] = value);
    }

    /// Drops the table's columns for which `keep` does not hold, before the dataset is shared.
    pub(super) fn retain_columns(&mut self, keep: impl Fn(usize) -> bool) {
        Arc::get_mut(&mut self.table).expect("it has no copy yet").retain_columns(&keep);
        let mut features = 0..;
        self.categories.retain(|_| features.next().is_some_and(&keep));
    }

    /// The positions of the rows in which a feature has no value.
    pub(super) fn gaps(&self, feature: usize) -> Vec<usize> {
        let mut meanings = self.categories[feature].iter().flat_map(|meanings| meanings.iter());
        if !self.table.has_gaps(feature) && !meanings.any(|meaning| meaning.value().is_nan()) {
            return Vec::new();
        }
        let values = self.values(feature, &self.rows);
        (0..values.len()).filter(|&row| values[row].is_nan()).collect()
    }

    /// A feature's values at some ascending [`Dataset::handles`].
    pub(super) fn values(&self, feature: usize, handles: &[u32]) -> Vec<f64> {
        let mut values = vec![0.0; handles.len()];
        self.gather(feature, handles, &mut values);
        values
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
        if let Some(meanings) = &self.categories[feature] {
            for value in out[..handles.len()].iter_mut().filter(|value| !value.is_nan()) {
                *value = meanings[*value as usize].value();
            }
        }
        if let Some(&filling) = self.fillings.get(feature) {
            out[..handles.len()].iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = filling);
        }
    }
}
