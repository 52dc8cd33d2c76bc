//! Rows that have been read, whatever their source.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::batch::Batch;
use super::census::Tally;
use super::matrix::Matrix;
use super::{Census, Kind, MAX_FINITE, Problem, Request};

/// Consecutive rows, with one column for each [`Request`] that they were read by.
///
/// A value is a number, the index of one of the column's [words](Table::words), or NaN for a missing cell.
#[derive(Default)]
pub struct Table {
    rows: usize,
    columns: Vec<Column>,
    /// The row at which each run of values ends.
    run_ends: Vec<usize>,
}

struct Column {
    values: Values,
    words: Vec<(String, u64)>,
    tally: Tally,
    strays: Option<(String, u64)>,
}

enum Values {
    /// A run per batch that was parsed.
    Runs(Vec<Vec<f64>>),
    /// Read from the file on demand.
    Mapped { matrix: Arc<Matrix>, column: usize, first_row: usize },
}

impl Table {
    pub(super) fn of_batches(mut batches: Vec<Batch>, width: usize) -> Self {
        let run_ends: Vec<usize> = batches
            .iter()
            .scan(0, |end, batch| {
                *end += batch.rows;
                Some(*end)
            })
            .collect();
        let column = |index: usize| {
            let mut words = Vocabulary::default();
            let (mut runs, mut tally, mut strays) = (Vec::new(), Tally::default(), None);
            for part in batches.iter_mut().map(|batch| std::mem::take(&mut batch.columns[index])) {
                tally.add(part.tally);
                if let Some((word, count)) = part.strays {
                    strays.get_or_insert((word, 0)).1 += count;
                }
                runs.push(words.adopt(part.words, part.values));
            }
            Column { values: Values::Runs(runs), words: words.words, tally, strays }
        };
        Self {
            rows: run_ends.last().copied().unwrap_or(0),
            columns: (0..width).map(column).collect(),
            run_ends,
        }
    }

    pub(super) fn of_matrix(
        matrix: &Arc<Matrix>,
        rows: Range<usize>,
        requests: &[Request],
    ) -> Result<Self, Problem> {
        let column = |&Request { column, kind }: &Request| {
            let values = Values::Mapped { matrix: matrix.clone(), column, first_row: rows.start };
            if !matches!(kind, Kind::Finite | Kind::Word | Kind::Verbatim) {
                let tally = Tally::of_numbers(rows.len() as u64);
                return Ok(Column { values, words: Vec::new(), tally, strays: None });
            }
            let mut values = vec![0.0; rows.len()];
            matrix.gather(column, rows.start, &Vec::from_iter(0..rows.len() as u32), &mut values);
            let mut words = Vocabulary::default();
            if kind != Kind::Finite {
                for value in values.iter_mut().filter(|value| kind == Kind::Verbatim || !value.is_nan()) {
                    *value = words.count(value.to_string(), 1);
                }
            } else if let Some(row) = values.iter().position(|value| value.abs() > MAX_FINITE) {
                let column = matrix.names[column].clone();
                return Err(Problem::NotFiniteInTensor { column, row: rows.start + row, value: values[row] });
            }
            Ok(Column {
                values: Values::Runs(vec![values]),
                words: words.words,
                tally: Tally::default(),
                strays: None,
            })
        };
        let columns = requests.iter().map(column).collect::<Result<_, _>>()?;
        Ok(Self { rows: rows.len(), columns, run_ends: vec![rows.len()] })
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The different words of a column, each with its count.
    pub fn words(&self, column: usize) -> &[(String, u64)] {
        &self.columns[column].words
    }

    /// The first word that a [`Kind::Lenient`] column took for a missing cell, and the count of all such words.
    pub fn strays(&self, column: usize) -> Option<&(String, u64)> {
        self.columns[column].strays.as_ref()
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
