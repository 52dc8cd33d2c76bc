//! Rows that have been read, whatever their source.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::cell::Notation;
use crate::column::{Column, Refusal};
use crate::matrix::Matrix;
use crate::run::Run;
use crate::{Census, Kind, MAX_FINITE, Problem, Request};

/// The rows that one thread has read, with a column for each request.
pub struct Batch {
    pub rows: usize,
    pub columns: Vec<Column>,
    /// How many rows came before the first empty line that is none.
    pub first_empty_line: Option<usize>,
}

impl Batch {
    pub fn new(rows: usize, columns: Vec<Column>) -> Self {
        Self { rows, columns, first_empty_line: None }
    }
}

/// Consecutive rows, with one column for each [`Request`] that they were read by.
///
/// A value is a number, the index of one of the column's [words](Table::words), or NaN for a missing cell.
#[derive(Default)]
pub struct Table {
    rows: usize,
    columns: Vec<Joined>,
    /// The row at which each run of values ends.
    run_ends: Vec<usize>,
    first_empty_line: Option<usize>,
    /// Whether the mapped matrix is known to have no gap in these rows.
    is_complete: OnceLock<bool>,
    has_dropped_numbers: bool,
}

/// A column of all batches.
struct Joined {
    values: Store,
    /// All but the values.
    found: Column,
}

enum Store {
    /// A run per batch that was parsed.
    Runs(Vec<Run>),
    /// Read from the file on demand.
    Mapped { matrix: Arc<Matrix>, column: usize, first_row: usize },
}

impl Joined {
    fn of_parts(parts: impl Iterator<Item = Column>) -> Self {
        let mut found = Column::default();
        let mut runs = Vec::new();
        let mut rows = 0;
        for mut part in parts {
            let mut run = [std::mem::take(&mut part.values)];
            found.absorb(part, &mut run, rows);
            rows += run[0].len();
            runs.extend(run.map(Run::Floats));
        }
        found.finish();
        Self { values: Store::Runs(runs), found }
    }

    fn of_matrix(matrix: &Arc<Matrix>, rows: Range<usize>, request: Request) -> Result<Self, Problem> {
        let Request { column, kind } = request;
        let name = &matrix.names[column];
        let mut part = Column::default();
        if matrix.is_text(column) || matches!(kind, Kind::Word | Kind::WordOrNa | Kind::Verbatim) {
            // Among numbers, NaN is never a word.
            let kind = if kind == Kind::WordOrNa && !matrix.is_text(column) { Kind::Word } else { kind };
            for row in rows {
                let text = matrix.text(column, row);
                part.push(&text, kind, Notation::TYPED)
                    .map_err(|refusal| refusal.of(name, &text).in_row(row))?;
            }
        } else if kind == Kind::Finite {
            part.values = vec![0.0; rows.len()];
            matrix.gather(column, rows.start, &Vec::from_iter(0..rows.len() as u32), &mut part.values);
            part.has_gaps = has_nan(&part.values);
            if let Some((row, &value)) = rows.zip(&part.values).find(|(_, value)| value.abs() > MAX_FINITE) {
                return Err(Problem::NotFiniteInTensor { column: name.clone(), row, value });
            }
        } else {
            part.tally.numbers = rows.len() as u64;
            let values = Store::Mapped { matrix: matrix.clone(), column, first_row: rows.start };
            return Ok(Self { values, found: part });
        }
        Ok(Self::of_parts([part].into_iter()))
    }
}

impl Table {
    pub(crate) fn of_batches(mut batches: Vec<Batch>, width: usize) -> Self {
        let mut table = Self::default();
        for batch in &batches {
            table.first_empty_line =
                table.first_empty_line.or(batch.first_empty_line.map(|row| table.rows + row));
            table.rows += batch.rows;
            table.run_ends.push(table.rows);
        }
        let join = |index| {
            Joined::of_parts(batches.iter_mut().map(|batch| std::mem::take(&mut batch.columns[index])))
        };
        Self { columns: (0..width).map(join).collect(), ..table }
    }

    pub(crate) fn of_matrix(
        matrix: &Arc<Matrix>,
        rows: Range<usize>,
        requests: &[Request],
    ) -> Result<Self, Problem> {
        let columns = requests.iter().map(|&request| Joined::of_matrix(matrix, rows.clone(), request));
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(Self { rows: rows.len(), columns, run_ends: vec![rows.len()], ..Self::default() })
    }

    /// One of `width` columns to [append](Table::append) to.
    pub(crate) fn empty(width: usize) -> Self {
        let empty = || Joined { values: Store::Runs(Vec::new()), found: Column::default() };
        Self { columns: Vec::from_iter(std::iter::repeat_with(empty).take(width)), ..Self::default() }
    }

    /// Adds the rows of a `table` that was read from text or Parquet by the same requests.
    pub(crate) fn append(&mut self, table: Self) {
        let start = self.rows;
        for (column, part) in self.columns.iter_mut().zip(table.columns) {
            let (Store::Runs(runs), Store::Runs(more)) = (&mut column.values, part.values) else {
                unreachable!("only tensors are mapped");
            };
            let mut more = Vec::from_iter(more.into_iter().map(Run::into_floats));
            column.found.absorb(part.found, &mut more, start);
            runs.extend(more.into_iter().map(Run::Floats));
        }
        self.first_empty_line = self.first_empty_line.or(table.first_empty_line.map(|row| start + row));
        self.run_ends.extend(table.run_ends.iter().map(|end| start + end));
        self.rows += table.rows;
    }

    /// The same, but the first `dropped` columns lose their numbers, and all keep their words in less room.
    pub(crate) fn append_sparingly(&mut self, table: Self, dropped: usize) {
        let first_run = self.run_ends.len();
        let is_dropped = |index: usize| index < dropped && table.columns[index].found.tally.numbers > 0;
        let are_dropped = Vec::from_iter((0..self.columns.len()).map(is_dropped));
        self.append(table);
        for (column, is_dropped) in self.columns.iter_mut().zip(are_dropped) {
            let Store::Runs(runs) = &mut column.values else { continue };
            runs[first_run..]
                .iter_mut()
                .for_each(|run| if is_dropped { *run = Run::Dropped } else { run.shrink() });
            self.has_dropped_numbers |= is_dropped;
        }
    }

    /// Frees what only appending needs.
    pub(crate) fn finished(mut self) -> Self {
        self.columns.iter_mut().for_each(|column| column.found.finish());
        self
    }

    /// Whether it is a [survey](crate::Share::survey), some of whose numbers read as missing.
    pub fn has_dropped_numbers(&self) -> bool {
        self.has_dropped_numbers
    }

    /// Puts a column at `position` that has the same `cell` in every row.
    pub(crate) fn insert_constant(
        &mut self,
        position: usize,
        cell: &[u8],
        kind: Kind,
    ) -> Result<(), Refusal> {
        let mut runs = Vec::new();
        for (start, end) in [0].iter().chain(&self.run_ends).zip(&self.run_ends) {
            let mut run = Column::new(end - start, false);
            (*start..*end).try_for_each(|_| run.push(cell, kind, Notation::TYPED))?;
            runs.push(run);
        }
        self.columns.insert(position, Joined::of_parts(runs.into_iter()));
        Ok(())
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
        &self.columns[column].found.words
    }

    /// The first word that a [`Kind::Lenient`] column took for a missing cell, and the count of all such words.
    pub fn strays(&self, column: usize) -> Option<&(String, u64)> {
        self.columns[column].found.strays.as_ref()
    }

    /// The cells such as `Total` that stood among a column's numbers or dates, by their rows. They count as missing.
    pub fn labels(&self, column: usize) -> &[(usize, String)] {
        &self.columns[column].found.labels
    }

    /// Whether some cell of a column is missing.
    pub fn has_gaps(&self, column: usize) -> bool {
        match &self.columns[column].values {
            Store::Runs(_) => self.columns[column].found.has_gaps,
            Store::Mapped { matrix, column: own, first_row } => {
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

    /// Moves some columns to a table of their own. The others move up.
    pub fn split_off(&mut self, columns: Range<usize>) -> Self {
        let columns = self.columns.drain(columns).collect();
        Self { rows: self.rows, columns, run_ends: self.run_ends.clone(), ..Self::default() }
    }

    /// Takes the words of `rows`, which ascend, out of the counts.
    pub fn discount(&mut self, rows: &[u32]) {
        let mut values = vec![0.0; rows.len()];
        for column in 0..self.columns.len() {
            self.gather(column, rows, &mut values);
            let words = &mut self.columns[column].found.words;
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
        Census::of(self.columns[column].found.tally, self.words(column))
    }

    /// Copies a column's values at `rows`, which ascend, to the start of `out`.
    pub fn gather(&self, column: usize, mut rows: &[u32], mut out: &mut [f64]) {
        let runs = match &self.columns[column].values {
            Store::Mapped { matrix, column, first_row } => {
                return matrix.gather(*column, *first_row, rows, out);
            }
            Store::Runs(runs) => runs,
        };
        while let Some(&first) = rows.first() {
            let run = self.run_ends.partition_point(|&end| end <= first as usize);
            let start = run.checked_sub(1).map_or(0, |before| self.run_ends[before]);
            let count = rows.partition_point(|&row| (row as usize) < self.run_ends[run]);
            runs[run].gather(rows[..count].iter().map(|&row| row as usize - start), out);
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
