//! Rows as a model sees them: a number for each feature, and NaN where there is none.

use std::ops::Range;
use std::sync::Arc;

use muster_collective::Collective;
use muster_table::Table;

use super::Schema;
use super::categories::Meaning;

/// Some of this rank's rows of a table. Subsets share its cells.
#[derive(Clone, Default)]
pub struct Rows {
    pub table: Arc<Table>,
    /// The rows of the table that are in use, in ascending order.
    pub handles: Vec<u32>,
    /// Empty if the rows are unlabelled.
    pub targets: Vec<f64>,
    /// For each feature of words, the meaning of each of the table's words.
    pub(super) categories: Vec<Option<Arc<[Meaning]>>>,
    /// What stands in each feature's gaps, or NaN. It is empty if nothing does.
    fillings: Vec<f64>,
    /// How many of the table's rows sum up others.
    pub(super) totals: usize,
    /// One more feature, after the schema's, for each row of the table.
    added: Option<Vec<f64>>,
    /// As the table has them, unless all are 1. A user's loss may read more than their ratios.
    pub given_weights: Option<Vec<f64>>,
    /// As counts of rows, unless all are equal.
    pub weights: Option<Vec<f64>>,
    /// The number of each row's group, if some rows belong together, as copies or a customer's do.
    pub related: Option<Vec<u64>>,
    pub times: Option<Vec<f64>>,
    /// The columns that a loss names. For a column of groups, each row has a hash of its word.
    pub(super) numbers: Vec<(String, Vec<f64>)>,
    pub(super) groups: Vec<(String, Vec<u64>)>,
}

impl Rows {
    /// All rows of a table whose columns start with [`Schema::feature_requests`].
    pub fn unlabelled(table: Table, schema: &Schema) -> Self {
        let categories = (schema.features.iter().enumerate())
            .map(|(index, feature)| {
                Some(Meaning::of(table.words(index), feature.categories.as_ref()?).into())
            })
            .collect();
        let handles = (0..table.rows() as u32).collect();
        Self { handles, table: table.into(), categories, ..Self::default() }
    }

    /// The rows that have a target and are no `totals`, of a table read by [`Schema::labelled_requests`].
    pub fn labelled(table: Table, schema: &Schema, totals: &[u32]) -> Self {
        let mut targets = table.values(schema.features.len());
        totals.iter().for_each(|&row| targets[row as usize] = f64::NAN);
        let mut rows = Self::unlabelled(table, schema);
        rows.handles.retain(|&row| !targets[row as usize].is_nan());
        targets.retain(|target| !target.is_nan());
        Self { targets, totals: totals.len(), ..rows }
    }

    pub fn count(&self) -> usize {
        // Unlabelled rows have no targets, and those that forgot their features no handles.
        self.handles.len().max(self.targets.len())
    }

    pub fn features(&self) -> usize {
        self.categories.len() + usize::from(self.added.is_some())
    }

    /// How many rows all ranks have.
    pub fn total(&self, collective: &dyn Collective) -> u64 {
        collective.gather(self.count() as u64).iter().sum()
    }

    /// The numbers that this rank's rows have among those of all ranks.
    pub fn numbers_among_all(&self, collective: &dyn Collective) -> Range<u64> {
        let first = collective.gather(self.count() as u64)[..collective.rank()].iter().sum();
        first..first + self.count() as u64
    }

    /// Whether all ranks' targets are 0 or 1.
    pub fn is_binary(&self, collective: &dyn Collective) -> bool {
        !collective.any(self.targets.iter().any(|&target| target != 0.0 && target != 1.0))
    }

    /// The rows for which `keep` holds, which is given their positions.
    pub fn subset(&self, keep: impl Fn(usize) -> bool) -> Self {
        fn kept<T: Copy>(values: &[T], keep: &[bool]) -> Vec<T> {
            values.iter().zip(keep).filter(|(_, keep)| **keep).map(|(&value, _)| value).collect()
        }
        let keep = Vec::from_iter((0..self.count()).map(keep));
        Self {
            table: self.table.clone(),
            handles: kept(&self.handles, &keep),
            targets: kept(&self.targets, &keep),
            categories: self.categories.clone(),
            fillings: self.fillings.clone(),
            totals: self.totals,
            added: self.added.clone(),
            given_weights: self.given_weights.as_ref().map(|weights| kept(weights, &keep)),
            weights: self.weights.as_ref().map(|weights| kept(weights, &keep)),
            related: self.related.as_ref().map(|numbers| kept(numbers, &keep)),
            times: self.times.as_ref().map(|times| kept(times, &keep)),
            numbers: self.numbers.iter().map(|(name, values)| (name.clone(), kept(values, &keep))).collect(),
            groups: self.groups.iter().map(|(name, keys)| (name.clone(), kept(keys, &keep))).collect(),
        }
    }

    /// Gives some features a value each in place of their missing ones.
    pub fn fill_gaps(&mut self, values: impl Iterator<Item = (usize, f64)>) {
        self.fillings.resize(self.categories.len(), f64::NAN);
        values.for_each(|(feature, value)| self.fillings[feature] = value);
    }

    /// Drops the table's columns for which `keep` does not hold, before any subset shares it.
    pub(super) fn retain_columns(&mut self, keep: impl Fn(usize) -> bool) {
        Arc::get_mut(&mut self.table).expect("it has no copy yet").retain_columns(&keep);
        let mut features = 0..;
        self.categories.retain(|_| features.next().is_some_and(&keep));
    }

    /// The positions of the rows in which a feature has no value.
    pub fn gaps(&self, feature: usize) -> Vec<usize> {
        let mut meanings = self.categories[feature].iter().flat_map(|meanings| meanings.iter());
        if !self.table.has_gaps(feature) && !meanings.any(|meaning| meaning.value().is_nan()) {
            return Vec::new();
        }
        let values = self.values(feature, &self.handles);
        (0..values.len()).filter(|&row| values[row].is_nan()).collect()
    }

    /// Frees the table, once it is binned and nothing else will need its features.
    pub fn forget_features(&mut self) {
        self.table = Arc::default();
        self.handles = Vec::new();
        self.added = None;
    }

    /// Puts `feature` after the schema's features.
    pub fn add_feature(&mut self, feature: &[f64]) {
        let added = self.added.insert(vec![0.0; self.table.rows()]);
        self.handles.iter().zip(feature).for_each(|(&row, &value)| added[row as usize] = value);
    }

    /// A feature's values at some ascending [`Rows::handles`].
    pub fn values(&self, feature: usize, handles: &[u32]) -> Vec<f64> {
        let mut values = vec![0.0; handles.len()];
        self.gather(feature, handles, &mut values);
        values
    }

    /// Each row's value in a column of the table, as it was read.
    pub fn column(&self, column: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.count()];
        self.table.gather(column, &self.handles, &mut values);
        values
    }

    /// Copies a feature's values at some ascending [`Rows::handles`] to the start of `out`.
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
