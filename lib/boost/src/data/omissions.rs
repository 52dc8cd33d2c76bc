//! What a table held that a model does not use.

use std::collections::BTreeMap;

use muster_collective::Collective;
use muster_formats::spelling::excerpt;
use muster_table::Source;
use serde::{Deserialize, Serialize};

use super::categories::Meaning;
use super::{Rows, Schema};

/// The most notes about cells.
const NOTED: usize = 20;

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

/// Cells of one feature that a model does not know, for one cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct UnknownCells {
    first_word: String,
    cells: u64,
}

/// What a table held that a model does not use, over all batches or ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Omissions {
    /// The table's name.
    pub file: String,
    /// How many rows were left out for having no target.
    pub rows_without_target: usize,
    /// How many were left out for being sums of others.
    pub totals: usize,
    /// The first row, from 1, that follows an empty line. Only forecasts look for one.
    pub row_after_empty_line: Option<u64>,
    unseen_fields: Vec<String>,
    unknown: BTreeMap<(usize, Cause), UnknownCells>,
}

impl Omissions {
    /// Those that show before any row of `source` is read.
    pub(crate) fn of(source: &Source) -> Self {
        Self {
            file: source.file().to_owned(),
            unseen_fields: source.unseen_fields().to_vec(),
            ..Self::default()
        }
    }

    /// Those of all ranks' `rows` of `file`.
    pub(super) fn agree(rows: &Rows, file: &str, collective: &dyn Collective) -> Self {
        let mut own = Self::default();
        own.add(rows);
        let mut all = Self { file: file.to_owned(), ..Self::default() };
        for other in collective.gather(own) {
            all.rows_without_target += other.rows_without_target;
            all.totals += other.totals;
            for ((feature, cause), UnknownCells { first_word, cells }) in other.unknown {
                all.add_cells(feature, cause, &first_word, cells);
            }
        }
        all
    }

    /// Counts one more part of the table.
    pub(crate) fn add(&mut self, rows: &Rows) {
        self.rows_without_target += rows.table.rows() - rows.count() - rows.totals;
        self.totals += rows.totals;
        for (feature, lookup) in rows.lookups.iter().enumerate() {
            if let Some((word, cells)) = rows.table.strays(feature) {
                self.add_cells(feature, Cause::Unknown, word, *cells);
            }
            let words = rows.table.words(feature).iter().zip(lookup.meanings());
            for ((word, cells), meaning) in words {
                match meaning {
                    Meaning::Unknown => self.add_cells(feature, Cause::Unknown, &excerpt(word), *cells),
                    Meaning::Guess(_) => self.add_cells(feature, Cause::Doubtful, &excerpt(word), *cells),
                    _ => {}
                }
            }
        }
    }

    pub(crate) fn add_cells(&mut self, feature: usize, cause: Cause, word: &str, cells: u64) {
        if cells > 0 {
            let first = || UnknownCells { first_word: word.to_owned(), cells: 0 };
            self.unknown.entry((feature, cause)).or_insert_with(first).cells += cells;
        }
    }

    /// A sentence for each kind, about the table that was read by `schema`.
    pub fn notes(&self, schema: &Schema) -> Vec<String> {
        let mut notes = Vec::new();
        // An absent field is a missing cell, so nothing else would show that a field of JSON lines was renamed.
        if let [first, others @ ..] = &self.unseen_fields[..] {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            notes.push(format!(
                "its first rows lack the field {first:?}{more}; absent fields count as missing"
            ));
        }
        if self.totals > 0 {
            notes.push(format!("{} row(s) that are totals of other rows are left out", self.totals));
        }
        if let rows @ 1.. = self.rows_without_target {
            notes.push(format!("{rows} row(s) without a value for {:?} are left out", schema.target));
        }
        for ((feature, cause), UnknownCells { first_word: word, cells }) in self.unknown.iter().take(NOTED) {
            let feature = &schema.features[*feature];
            let fate = match (cause, feature.categories.as_ref().map(|_| feature.all_categories().count())) {
                (Cause::Gap, _) => {
                    " are missing, as none was in training; forecasts allow for any of its values".to_owned()
                }
                (Cause::Doubtful, _) => {
                    format!(", such as {word:?}, fit several categories and count as the most frequent")
                }
                (Cause::Unknown, None) => format!(", such as {word:?}, are not numbers and count as missing"),
                (Cause::Unknown, Some(count)) => {
                    format!(
                        ", such as {word:?}, are not among the model's {count} categories and count as missing"
                    )
                }
            };
            notes.push(format!("{cells} cell(s) of column {:?}{fate}", excerpt(&feature.name)));
        }
        if self.unknown.len() > NOTED {
            notes.push(format!("{} more columns have such cells", self.unknown.len() - NOTED));
        }
        // Whoever lays the forecasts beside the input's lines must know.
        if let Some(row) = self.row_after_empty_line {
            notes.push(format!(
                "empty lines, such as the one before row {row}, are no rows and get no forecast"
            ));
        }
        notes
    }
}
