//! Rows that sum up others, as spreadsheets put them under a table, above it, or after each group.
//!
//! A label proves nothing, since a shop may be called Total. It only proposes a set of rows, and so does a blank
//! where a label would stand, and being first or last. The set is left out if it adds up to all the other rows.
//! That does not depend on where its rows lie, nor so on how ranks divide them.

mod search;
mod stream;
mod sums;

use std::collections::HashSet;

use muster_table::{Kind, Label, Request, Source, Table};

pub use search::find;

/// How many columns at the left may have a label, or a blank for one.
const LABEL_COLUMNS: usize = 3;

/// Requests for the first columns that are not read otherwise, where a spreadsheet may have put its labels.
pub fn label_requests(source: &Source, requests: &[Request]) -> Vec<Request> {
    let read: HashSet<usize> = requests.iter().map(|request| request.column).collect();
    let columns = 0..if source.is_delimited() { source.names().len().min(LABEL_COLUMNS) } else { 0 };
    columns
        .filter(|column| !read.contains(column))
        .map(|column| Request { column, kind: Kind::Label })
        .collect()
}

/// The values of a column as they add up. Classes do not, so each is 0.
fn amounts(table: &Table, column: usize) -> Vec<f64> {
    let mut values = table.values(column);
    as_amounts(table, column, &mut values);
    values
}

fn as_amounts(table: &Table, column: usize, values: &mut [f64]) {
    if !table.words(column).is_empty() {
        values.iter_mut().for_each(|value| *value *= 0.0);
    }
}

/// Each row's most telling label. It is empty if no row has one.
fn labels(table: &Table, requests: &[Request]) -> Vec<Option<Label>> {
    let mut labels = Vec::new();
    let mut mark = |row: usize, label: Option<Label>| {
        if label.is_some() {
            labels.resize(table.rows(), None);
            labels[row] = label.max(labels[row]);
        }
    };
    for (column, request) in requests.iter().enumerate() {
        table.labels(column).iter().for_each(|(row, cell)| mark(*row, Label::of(cell)));
        let of_words = Vec::from_iter(table.words(column).iter().map(|(word, _)| Label::of(word)));
        if request.kind == Kind::Label || of_words.iter().any(Option::is_some) {
            for (row, value) in
                table.values(column).into_iter().enumerate().filter(|(_, value)| !value.is_nan())
            {
                mark(row, of_words.get(value as usize).copied().unwrap_or_else(|| Label::from_value(value)));
            }
        }
    }
    labels
}
