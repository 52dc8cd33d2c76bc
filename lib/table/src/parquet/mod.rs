//! A Parquet file seen as a table. Its columns are read side by side, a page at a time.

mod cells;
mod declared;
mod pages;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use parquet::basic::ConvertedType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rayon::prelude::*;

use super::batch::Batch;
use super::cell::Notation;
use super::column::Column;
use super::{Declared, MAX_COLUMNS, Options, Problem, Request, Table};
use cells::Cells;
use muster_formats::bytes::Bytes;

/// How many values are decoded at a time.
const RUN_ROWS: usize = 4096;

/// Whether a file starts as Parquet does: with its magic bytes and then a Thrift field, not a header's text.
pub fn starts(head: &[u8]) -> bool {
    head.starts_with(b"PAR1\x15")
}

pub struct Parquet {
    pub names: Vec<String>,
    pub declared: Vec<Option<Declared>>,
    pub rows: usize,
    /// For each name, its column in the file.
    leaves: Vec<usize>,
    /// The row at which each row group ends.
    group_ends: Vec<usize>,
    metadata: ParquetMetaData,
    file: Shared,
    notation: Notation,
    allows_labels: bool,
}

#[derive(Clone)]
struct Shared(Arc<Bytes>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Parquet {
    pub fn new(bytes: Bytes, options: &Options) -> Result<Self, Problem> {
        let file = Shared(Arc::new(bytes));
        let whole = bytes::Bytes::from_owner(file.clone());
        let metadata = without_panic(|| Ok(ParquetMetaDataReader::new().parse_and_finish(&whole)?))?;
        let noted = declared::of(metadata.file_metadata());
        let (mut names, mut declared, mut leaves) = (Vec::new(), Vec::new(), Vec::new());
        for (leaf, column) in metadata.file_metadata().schema_descr().columns().iter().enumerate() {
            let name = match column.path().parts() {
                // The row index of pandas, which has no name in CSV either.
                [name] if name.starts_with("__index_level_") => String::new(),
                [list, ..] if column.max_rep_level() > 0 => list.clone(),
                parts => parts.join(".").trim().to_owned(),
            };
            if column.max_rep_level() == 0 || names.last() != Some(&name) {
                let is_text = [ConvertedType::UTF8, ConvertedType::ENUM].contains(&column.converted_type());
                declared
                    .push(noted.get(&column.path().string()).copied().or(is_text.then_some(Declared::Text)));
                names.push(name);
                leaves.push(leaf);
            }
        }
        if names.len() > MAX_COLUMNS {
            return Err(Problem::TooWide(names.len()));
        }
        let (mut rows, mut group_ends) = (0, Vec::new());
        for group in metadata.row_groups() {
            let more =
                u32::try_from(group.num_rows()).map_err(|_| damaged("a row group of impossible size"))?;
            rows += more as usize;
            group_ends.push(rows);
        }
        let (notation, allows_labels) = (Notation::of_typed(options.decimal), options.allows_labels);
        Ok(Self { names, declared, rows, leaves, group_ends, metadata, file, notation, allows_labels })
    }
}

/// Reads some columns from some row on.
pub struct Reader {
    parquet: Arc<Parquet>,
    row: usize,
    cursors: Vec<Cursor>,
}

impl Reader {
    pub fn new(parquet: Arc<Parquet>, requests: &[Request], row: usize) -> Self {
        let cursors = requests.iter().map(|&request| Cursor { request, cells: None, end: 0 }).collect();
        Self { parquet, row, cursors }
    }

    pub fn rows_left(&self) -> usize {
        self.parquet.rows - self.row
    }

    /// The next `rows` rows. Of several faults, that of the first column is returned.
    pub fn read(&mut self, rows: usize) -> Result<Table, Problem> {
        let (parquet, start) = (&*self.parquet, self.row);
        let read = |cursor: &mut Cursor| without_panic(|| cursor.read(parquet, start, start + rows));
        let columns: Vec<_> = self.cursors.par_iter_mut().map(read).collect();
        let columns = columns.into_iter().collect::<Result<_, _>>()?;
        self.row += rows;
        parquet.file.0.release();
        Ok(Table::of_batches(vec![Batch { rows, columns, first_empty_line: None }], self.cursors.len()))
    }
}

struct Cursor {
    request: Request,
    /// The rest of the column in the row group that ends at `end`.
    cells: Option<Cells>,
    end: usize,
}

impl Cursor {
    fn read(&mut self, parquet: &Parquet, mut row: usize, end: usize) -> Result<Column, Problem> {
        let (name, mut column) = (&parquet.names[self.request.column], Column::new(0, parquet.allows_labels));
        // Only the file vouches for the count of its rows.
        let _ = column.values.try_reserve_exact(end - row);
        while row < end {
            let cells = match &mut self.cells {
                Some(cells) if row < self.end => cells,
                slot => {
                    let index = parquet.group_ends.partition_point(|&end| end <= row);
                    let group = parquet.metadata.row_group(index);
                    let chunk = group.column(parquet.leaves[self.request.column]);
                    let (file, rows) =
                        (bytes::Bytes::from_owner(parquet.file.clone()), group.num_rows() as usize);
                    self.end = parquet.group_ends[index];
                    let pages = pages::open(file, chunk, rows, name)?;
                    slot.insert(Cells::new(chunk.column_descr_ptr(), pages, row - (self.end - rows), name)?)
                }
            };
            let count = RUN_ROWS.min(end.min(self.end) - row);
            let first = row - column.values.len();
            cells.read(count, &mut column, self.request.kind, parquet.notation)?.map_err(
                |(refusal, cell)| Problem::InRow {
                    row: first + column.values.len() + 1,
                    problem: refusal.of(name, &cell).into(),
                },
            )?;
            row += count;
        }
        column.finish();
        Ok(column)
    }
}

fn damaged(reason: impl ToString) -> Problem {
    Problem::DamagedParquet(reason.to_string())
}

impl From<ParquetError> for Problem {
    fn from(error: ParquetError) -> Self {
        damaged(error.to_string().trim_start_matches("Parquet error: "))
    }
}

/// The decoders panic on some damaged pages. That is a fault of the file, and is reported as one.
fn without_panic<T>(decode: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.unwrap_or_else(|_| Err(damaged("it cannot be decoded")))
}
