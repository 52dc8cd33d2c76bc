//! The numbers that trees split on: one for each feature, and then those that were added.

use std::sync::Arc;

use muster_cpu::Pages;
use muster_table::Table;

use super::categories::Meaning;
use super::coding::{Levels, Stored};
use super::text::Text;
use super::{Rows, Schema};
use crate::derived::Derived;

/// What a feature's value in the table stands for. That of a word is its position among the table's.
#[derive(Clone)]
pub enum Lookup {
    Itself,
    /// The categories from `common` on are rare.
    Categories {
        meanings: Arc<[Meaning]>,
        common: usize,
    },
    Texts(Arc<[Text]>),
}

impl Lookup {
    pub fn meanings(&self) -> &[Meaning] {
        if let Self::Categories { meanings, .. } = self { meanings } else { &[] }
    }
}

#[derive(Clone)]
pub enum Added {
    Derived(Arc<Derived>),
    /// By handle.
    Values(Arc<Stored>),
}

impl Rows {
    pub fn features(&self) -> usize {
        self.lookups.len()
    }

    pub fn inputs(&self) -> usize {
        self.features() + self.added.len()
    }

    pub fn add_derived(&mut self, derived: &Derived) {
        self.added.push(Added::Derived(derived.clone().into()));
    }

    /// Adds an input with these values, one for each row.
    pub fn add_values(&mut self, values: &[f64]) {
        let mut by_handle = Pages::zeroed(self.handles.last().map_or(0, |&last| last as usize + 1));
        self.handles.iter().zip(values).for_each(|(&row, &value)| by_handle[row as usize] = value);
        self.added.push(Added::Values(Stored::Exact(by_handle).into()));
    }

    /// The same rows as new ones would be, with all that `schema` derives.
    pub fn derived_by(&self, schema: &Schema) -> Self {
        let mut rows = self.without_added();
        schema.derived.iter().for_each(|derived| rows.add_derived(derived));
        rows
    }

    pub fn without_added(&self) -> Self {
        Self { added: Vec::new(), ..self.clone() }
    }

    pub(super) fn store(&mut self, feature: usize, values: Stored) {
        self.stored[feature] = Some(values.into());
    }

    /// The bins of an input whose values are known only by those.
    pub fn levels(&self, input: usize) -> Option<&Levels> {
        if let Stored::Coded(_, levels) = &**self.stored.get(input)?.as_ref()? { Some(levels) } else { None }
    }

    /// The same with cells of their own, so that a few rows do not keep a whole table in memory.
    pub fn detached(self) -> Self {
        let own = |feature: usize| match self.stored[feature].as_deref() {
            Some(Stored::Coded(codes, levels)) => {
                let own = Vec::from_iter(self.handles.iter().map(|&row| codes[row as usize]));
                Stored::Coded(Pages::copy_of(&own), levels.clone())
            }
            _ => Stored::Exact(Pages::copy_of(&self.column(feature))),
        };
        let stored = (0..self.features()).map(|feature| Some(own(feature).into())).collect();
        Self {
            table: Arc::default(),
            handles: (0..self.count() as u32).collect(),
            stored,
            added: Vec::new(),
            ..self
        }
    }

    /// Takes the values of a `table` that was read again, in place of any that are coded.
    pub(super) fn use_exactly(&mut self, table: Table) {
        self.table = table.into();
        self.stored.fill(None);
    }

    /// Frees the table, once it is binned and nothing else will need its features.
    pub fn forget_features(&mut self) {
        self.table = Arc::default();
        self.handles = Vec::new();
        self.stored.fill(None);
        self.added.clear();
    }

    /// Gives some features a value each in place of their missing ones.
    pub fn fill_gaps(&mut self, values: impl Iterator<Item = (usize, f64)>) {
        self.fillings.resize(self.features(), f64::NAN);
        values.for_each(|(feature, value)| self.fillings[feature] = value);
    }

    /// The positions of the rows in which a feature has no value.
    pub fn gaps(&self, feature: usize) -> Vec<usize> {
        let mut meanings = self.lookups[feature].meanings().iter();
        if !self.table.has_gaps(feature) && !meanings.any(|meaning| meaning.value().is_nan()) {
            return Vec::new();
        }
        let values = self.whole_values(feature, &self.handles);
        (0..values.len()).filter(|&row| values[row].is_nan()).collect()
    }

    /// An input's values at some ascending [`Rows::handles`].
    pub fn values(&self, input: usize, handles: &[u32]) -> Vec<f64> {
        let mut values = vec![0.0; handles.len()];
        self.gather(input, handles, &mut values);
        values
    }

    /// The same by [`Rows::gather_whole`].
    pub fn whole_values(&self, feature: usize, handles: &[u32]) -> Vec<f64> {
        let mut values = vec![0.0; handles.len()];
        self.gather_whole(feature, handles, &mut values);
        values
    }

    /// Each row's value in a column of the table, as it was read.
    pub fn column(&self, column: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.count()];
        self.gather_as_read(column, &self.handles, &mut values);
        values
    }

    /// The known terms of a feature of sentences, at some ascending handles.
    pub fn terms(&self, feature: usize, handles: &[u32]) -> Vec<&[u32]> {
        let Lookup::Texts(texts) = &self.lookups[feature] else { unreachable!("only a text has terms") };
        let mut cells = vec![0.0; handles.len()];
        self.gather_as_read(feature, handles, &mut cells);
        cells
            .into_iter()
            .map(|cell| if cell.is_nan() { &[][..] } else { &texts[cell as usize].terms })
            .collect()
    }

    pub(super) fn gather_as_read(&self, column: usize, handles: &[u32], out: &mut [f64]) {
        match self.stored.get(column).and_then(Option::as_ref) {
            Some(stored) => stored.gather(handles, out),
            None => self.table.gather(column, handles, out),
        }
    }

    /// As [`Rows::gather`], but rare categories stay apart, and so do texts.
    pub fn gather_whole(&self, feature: usize, handles: &[u32], out: &mut [f64]) {
        let out = &mut out[..handles.len()];
        self.gather_as_read(feature, handles, out);
        let words = out.iter_mut().filter(|value| !value.is_nan());
        match &self.lookups[feature] {
            Lookup::Itself => {}
            Lookup::Categories { meanings, .. } => {
                words.for_each(|word| *word = meanings[*word as usize].value())
            }
            Lookup::Texts(texts) => words.for_each(|word| *word = texts[*word as usize].identity()),
        }
        if let Some(&filling) = self.fillings.get(feature) {
            out.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = filling);
        }
    }

    /// Copies an input's values at some ascending [`Rows::handles`] to the start of `out`. A rare category is missing,
    /// and a text is the count of its words.
    pub fn gather(&self, input: usize, handles: &[u32], out: &mut [f64]) {
        let out = &mut out[..handles.len()];
        match self.lookups.get(input) {
            Some(Lookup::Itself) => self.gather_whole(input, handles, out),
            Some(&Lookup::Categories { common, .. }) => {
                self.gather_whole(input, handles, out);
                out.iter_mut()
                    .filter(|category| **category >= common as f64)
                    .for_each(|category| *category = f64::NAN);
            }
            Some(Lookup::Texts(texts)) => {
                self.gather_as_read(input, handles, out);
                out.iter_mut().for_each(|cell| {
                    *cell = if cell.is_nan() { 0.0 } else { texts[*cell as usize].words as f64 }
                });
            }
            None => match &self.added[input - self.features()] {
                Added::Derived(derived) => derived.gather(self, handles, out),
                Added::Values(values) => values.gather(handles, out),
            },
        }
    }

    /// The same, where an input that was not added is as `schema` derives it.
    pub fn gather_input(&self, schema: &Schema, input: usize, handles: &[u32], out: &mut [f64]) {
        if input < self.inputs() {
            self.gather(input, handles, out);
        } else {
            schema.derived[input - self.features()].gather(self, handles, out);
        }
    }
}
