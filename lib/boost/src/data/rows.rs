//! Rows as a model sees them: a number for each feature, and NaN where there is none.

use std::ops::Range;
use std::sync::Arc;

use muster_collective::Collective;
use muster_table::Table;

use super::coding::Stored;
use super::inputs::{Added, Lookup};
use super::{Lexicon, Schema};

/// Some of this rank's rows of a table. Subsets share its cells.
#[derive(Clone, Default)]
pub struct Rows {
    pub table: Arc<Table>,
    /// The rows of the table that are in use, in ascending order.
    pub handles: Vec<u32>,
    /// Empty if the rows are unlabelled.
    pub targets: Vec<f64>,
    /// How many classes the targets are the numbers of, or 0.
    pub classes: usize,
    /// One for each feature, and its values if the table lacks them.
    pub(super) lookups: Vec<Lookup>,
    pub(super) stored: Vec<Option<Arc<Stored>>>,
    /// What stands in each feature's gaps, or NaN. It is empty if nothing does.
    pub(super) fillings: Vec<f64>,
    /// How many of the table's rows sum up others.
    pub(super) totals: usize,
    /// The inputs after the features.
    pub(super) added: Vec<Added>,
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
        Lexicon::of(schema).rows(table)
    }

    /// The same rows as another model reads them, from the `columns` of its [`Schema::labelled_requests`]. Those leave
    /// the table, which no subset may share yet.
    pub fn split_off(&mut self, columns: Range<usize>, other: &Lexicon) -> Self {
        let table = Arc::get_mut(&mut self.table).expect("it has no copy yet").split_off(columns);
        let targets = other.schema.targets_in(&table);
        let targets = self.handles.iter().map(|&row| targets[row as usize]).collect();
        Self { handles: self.handles.clone(), targets, ..other.rows(table) }
    }

    /// The rows that have a target and are no `totals`, of a table read by [`Schema::labelled_requests`].
    pub fn labelled(table: Table, schema: &Schema, totals: &[u32]) -> Self {
        let mut targets = schema.targets_in(&table);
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
            // Grown by doubling, it would for a moment take half as much again.
            let mut kept = Vec::with_capacity(values.iter().zip(keep).filter(|(_, keep)| **keep).count());
            kept.extend(values.iter().zip(keep).filter(|(_, keep)| **keep).map(|(&value, _)| value));
            kept
        }
        let keep = Vec::from_iter((0..self.count()).map(keep));
        Self {
            table: self.table.clone(),
            handles: kept(&self.handles, &keep),
            targets: kept(&self.targets, &keep),
            classes: self.classes,
            lookups: self.lookups.clone(),
            stored: self.stored.clone(),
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

    /// Drops the table's columns for which `keep` does not hold, before any subset shares it.
    pub(super) fn retain_columns(&mut self, keep: impl Fn(usize) -> bool) {
        Arc::get_mut(&mut self.table).expect("it has no copy yet").retain_columns(&keep);
        let mut features = 0..;
        self.lookups.retain(|_| features.next().is_some_and(&keep));
        let mut features = 0..;
        self.stored.retain(|_| features.next().is_some_and(&keep));
    }
}
