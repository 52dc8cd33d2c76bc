//! Rows that have been read, whatever their source.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::batch::Batch;
use crate::cell::Notation;
use crate::census::Tally;
use crate::matrix::Matrix;
use crate::{Census, Kind, MAX_FINITE, Problem, Request};

/// Consecutive rows, with one column for each [`Request`] that they were read by.
///
/// A value is a number, the index of one of the column's [words](Table::words), or NaN for a missing cell.
#[derive(Default)]
pub struct Table {
    rows: usize,
    columns: Vec<Column>,
    /// The row at which each run of values ends.
    run_ends: Vec<usize>,
    first_empty_line: Option<usize>,
    /// Whether the mapped matrix is known to have no gap in these rows.
    is_complete: OnceLock<bool>,
}

struct Column {
    values: Values,
    words: Vec<(String, u64)>,
    tally: Tally,
    /// Of runs.
    has_gaps: bool,
    strays: Option<(String, u64)>,
    labels: Vec<(usize, String)>,
}

impl Column {
    fn of(values: Values) -> Self {
        Self {
            values,
            words: Vec::new(),
            tally: Tally::default(),
            has_gaps: false,
            strays: None,
            labels: Vec::new(),
        }
    }

    /// From the consecutive parts that were parsed.
    fn of_parts(parts: impl Iterator<Item = super::column::Column>) -> Self {
        let (mut column, mut words) = (Self::of(Values::Runs(Vec::new())), Vocabulary::default());
        let (mut runs, mut rows) = (Vec::new(), 0);
        for part in parts {
            column.tally.add(part.tally);
            column.has_gaps |= part.has_gaps;
            if let Some((word, count)) = part.strays {
                column.strays.get_or_insert((word, 0)).1 += count;
            }
            column.labels.extend(part.labels.into_iter().flatten().map(|(row, label)| (rows + row, label)));
            rows += part.values.len();
            runs.push(words.adopt(part.words, part.values));
        }
        Self { values: Values::Runs(runs), words: words.words, ..column }
    }

    fn of_matrix(
        matrix: &Arc<Matrix>,
        rows: Range<usize>,
        Request { column, kind }: Request,
    ) -> Result<Self, Problem> {
        let name = &matrix.names[column];
        if matrix.is_text(column) {
            let mut part = super::column::Column::new(rows.len(), false);
            for row in rows {
                let text = matrix.text(column, row);
                let pushed = part.push(&text, kind, Notation::TYPED);
                pushed.map_err(|refusal| Problem::InRow {
                    row: row + 1,
                    problem: refusal.of(name, &text).into(),
                })?;
            }
            return Ok(Self::of_parts([part].into_iter()));
        }
        if !matches!(kind, Kind::Finite | Kind::Word | Kind::WordOrNa | Kind::Verbatim) {
            let values = Values::Mapped { matrix: matrix.clone(), column, first_row: rows.start };
            return Ok(Self { tally: Tally::of_numbers(rows.len() as u64), ..Self::of(values) });
        }
        let mut values = vec![0.0; rows.len()];
        matrix.gather(column, rows.start, &Vec::from_iter(0..rows.len() as u32), &mut values);
        let (mut words, has_gaps) = (Vocabulary::default(), has_nan(&values));
        if kind != Kind::Finite {
            for value in values.iter_mut().filter(|value| kind == Kind::Verbatim || !value.is_nan()) {
                *value = words.count(value.to_string(), 1);
            }
        } else if let Some(row) = values.iter().position(|value| value.abs() > MAX_FINITE) {
            return Err(Problem::NotFiniteInTensor {
                column: name.clone(),
                row: rows.start + row,
                value: values[row],
            });
        }
        Ok(Self { words: words.words, has_gaps, ..Self::of(Values::Runs(vec![values])) })
    }
}

enum Values {
    /// A run per batch that was parsed.
    Runs(Vec<Vec<f64>>),
    /// Read from the file on demand.
    Mapped { matrix: Arc<Matrix>, column: usize, first_row: usize },
}

impl Table {
    pub(crate) fn of_batches(mut batches: Vec<Batch>, width: usize) -> Self {
        let run_ends: Vec<usize> = batches
            .iter()
            .scan(0, |end, batch| {
                *end += batch.rows;
                Some(*end)
            })
            .collect();
        let column = |index| {
            Column::of_parts(batches.iter_mut().map(|batch| std::mem::take(&mut batch.columns[index])))
        };
        let columns = (0..width).map(column).collect();
        let mut ends = batches.iter().zip(&run_ends);
        let first_empty_line = ends.find_map(|(batch, end)| Some(end - batch.rows + batch.first_empty_line?));
        Self {
            rows: run_ends.last().copied().unwrap_or(0),
            columns,
            run_ends,
            first_empty_line,
            ..Self::default()
        }
    }

    pub(crate) fn of_matrix(
        matrix: &Arc<Matrix>,
        rows: Range<usize>,
        requests: &[Request],
    ) -> Result<Self, Problem> {
        let columns = requests.iter().map(|&request| Column::of_matrix(matrix, rows.clone(), request));
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(Self { rows: rows.len(), columns, run_ends: vec![rows.len()], ..Self::default() })
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many rows came before the first empty line that was passed over.
    pub fn first_empty_line(&self) -> Option<usize> {
        self.first_empty_line
    }

    /// The different words of a column, each with its count.
    pub fn words(&self, column: usize) -> &[(String, u64)] {
        &self.columns[column].words
    }

    /// The first word that a [`Kind::Lenient`] column took for a missing cell, and the count of all such words.
    pub fn strays(&self, column: usize) -> Option<&(String, u64)> {
        self.columns[column].strays.as_ref()
    }

    /// The cells such as `Total` that stood among a column's numbers or dates, by their rows. They count as missing.
    pub fn labels(&self, column: usize) -> &[(usize, String)] {
        &self.columns[column].labels
    }

    /// Whether some cell of a column is missing.
    pub fn has_gaps(&self, column: usize) -> bool {
        match &self.columns[column].values {
            Values::Runs(_) => self.columns[column].has_gaps,
            Values::Mapped { matrix, column: own, first_row } => {
                let search = || matrix.is_complete(*first_row..first_row + self.rows);
                !(*self.is_complete.get_or_init(search) && matrix.is_in_x(*own))
                    && has_nan(&self.values(column))
            }
        }
    }

    /// Drops the columns for which `keep` does not hold. The others move up.
    pub fn retain_columns(&mut self, keep: impl Fn(usize) -> bool) {
        let mut positions = 0..;
        self.columns.retain(|_| positions.next().is_some_and(&keep));
    }

    /// Takes the words of `rows`, which ascend, out of the counts.
    pub fn discount(&mut self, rows: &[u32]) {
        let mut values = vec![0.0; rows.len()];
        for column in 0..self.columns.len() {
            self.gather(column, rows, &mut values);
            let words = &mut self.columns[column].words;
            for &word in values.iter().filter(|word| !word.is_nan()) {
                words.get_mut(word as usize).into_iter().for_each(|(_, count)| *count -= 1);
            }
        }
    }

    /// What a column of [`Kind::Word`] would hold if it were read as [`Kind::Any`].
    pub fn census_of_text(&self, column: usize) -> Census {
        Census::of_text(self.words(column))
    }

    /// What a column of [`Kind::Unknown`] or [`Kind::Any`] holds in these rows.
    pub fn census(&self, column: usize) -> Census {
        Census::of(self.columns[column].tally, self.words(column))
    }

    /// Copies a column's values at `rows`, which ascend, to the start of `out`.
    pub fn gather(&self, column: usize, mut rows: &[u32], mut out: &mut [f64]) {
        let runs = match &self.columns[column].values {
            Values::Mapped { matrix, column, first_row } => {
                return matrix.gather(*column, *first_row, rows, out);
            }
            Values::Runs(runs) => runs,
        };
        while let Some(&first) = rows.first() {
            let run = self.run_ends.partition_point(|&end| end <= first as usize);
            let (values, end) = (&runs[run], self.run_ends[run]);
            let (start, count) = (end - values.len(), rows.partition_point(|&row| (row as usize) < end));
            for (value, &row) in out.iter_mut().zip(&rows[..count]) {
                *value = values[row as usize - start];
            }
            (rows, out) = (&rows[count..], &mut out[count..]);
        }
    }

    /// All of a column's values.
    pub fn values(&self, column: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.rows];
        self.gather(column, &Vec::from_iter(0..self.rows as u32), &mut values);
        values
    }

    /// All the cells of a [`Kind::Verbatim`] column.
    pub fn texts(&self, column: usize) -> Vec<&str> {
        self.values(column).into_iter().map(|word| &*self.words(column)[word as usize].0).collect()
    }
}

fn has_nan(values: &[f64]) -> bool {
    values.iter().any(|value| value.is_nan())
}

/// Numbers a column's words across batches.
#[derive(Default)]
struct Vocabulary {
    words: Vec<(String, u64)>,
    indices: HashMap<String, usize>,
}

impl Vocabulary {
    fn count(&mut self, word: String, count: u64) -> f64 {
        let index = *self.indices.entry(word).or_insert_with_key(|word| {
            self.words.push((word.clone(), 0));
            self.words.len() - 1
        });
        self.words[index].1 += count;
        index as f64
    }

    /// Takes over a batch's words, and renumbers the values that refer to them.
    fn adopt(&mut self, words: Vec<(String, u64)>, mut values: Vec<f64>) -> Vec<f64> {
        let indices: Vec<f64> = words.into_iter().map(|(word, count)| self.count(word, count)).collect();
        if !indices.is_empty() {
            for value in values.iter_mut().filter(|value| !value.is_nan()) {
                // A number among the words has no index; such a column is read again.
                *value = indices.get(*value as usize).copied().unwrap_or(f64::NAN);
            }
        }
        values
    }
}
