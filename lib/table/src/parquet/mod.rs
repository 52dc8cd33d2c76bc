//! A Parquet file seen as a table. Its columns are read side by side, a page at a time.

mod cells;
mod declared;
mod pages;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use muster_formats::bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rayon::prelude::*;

use crate::cell::Notation;
use crate::column::Column;
use crate::grid::{Grid, Reader};
use crate::limits::MAX_COLUMNS;
use crate::table::Batch;
use crate::{Declared, Options, Problem, Request, Table};
use cells::{Cells, Sink};
use pages::damaged;

/// How many values are decoded at a time.
const RUN_ROWS: usize = 4096;

struct Parquet {
    names: Vec<String>,
    /// For each name, its column in the file.
    leaves: Vec<usize>,
    /// The row at which each row group ends.
    group_ends: Vec<usize>,
    metadata: ParquetMetaData,
    file: Arc<Bytes>,
    /// The same, as the decoders take it.
    whole: bytes::Bytes,
    notation: Notation,
    allows_labels: bool,
}

struct Shared(Arc<Bytes>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn open(bytes: Bytes, options: &Options) -> Result<Grid, Problem> {
    let file = Arc::new(bytes);
    let whole = bytes::Bytes::from_owner(Shared(file.clone()));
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
            declared.push(noted.get(&column.path().string()).copied().or(is_text.then_some(Declared::Text)));
            names.push(name);
            leaves.push(leaf);
        }
    }
    if names.len() > MAX_COLUMNS {
        return Err(Problem::TooWide(names.len()));
    }
    let (mut rows, mut group_ends) = (0, Vec::new());
    for group in metadata.row_groups() {
        let more = u32::try_from(group.num_rows()).map_err(|_| damaged("a row group of impossible size"))?;
        rows += more as usize;
        group_ends.push(rows);
    }
    let parquet = Arc::new(Parquet {
        names: names.clone(),
        leaves,
        group_ends,
        metadata,
        file,
        whole,
        notation: Notation::of_typed(options.decimal),
        allows_labels: options.allows_labels,
    });
    let reader = Box::new(move |requests: &[Request]| reader(parquet.clone(), requests));
    Ok(Grid { names, declared, rows, is_positional: false, skips_columns: true, reader })
}

/// Of several faults, it gives that of the first column.
fn reader(parquet: Arc<Parquet>, requests: &[Request]) -> Reader {
    let mut cursors = Vec::from_iter(requests.iter().map(|&request| Cursor { request, cells: None, end: 0 }));
    Box::new(move |rows| {
        let read = |cursor: &mut Cursor| without_panic(|| cursor.read(&parquet, rows.clone()));
        let columns: Vec<_> = cursors.par_iter_mut().map(read).collect();
        let columns = columns.into_iter().collect::<Result<_, _>>()?;
        parquet.file.release();
        Ok(Table::of_batches(vec![Batch::new(rows.len(), columns)], cursors.len()))
    })
}

struct Cursor {
    request: Request,
    /// The rest of the column in the row group that ends at `end`.
    cells: Option<Cells>,
    end: usize,
}

impl Cursor {
    fn read(&mut self, parquet: &Parquet, rows: Range<usize>) -> Result<Column, Problem> {
        let Request { column, kind } = self.request;
        let name = &parquet.names[column];
        let mut sink = Sink {
            column: Column::new(0, parquet.allows_labels),
            name,
            first_row: rows.start,
            kind,
            notation: parquet.notation,
        };
        // Only the file vouches for the count of its rows.
        let _ = sink.column.values.try_reserve_exact(rows.len());
        let mut row = rows.start;
        while row < rows.end {
            let cells = match &mut self.cells {
                Some(cells) if row < self.end => cells,
                slot => {
                    let index = parquet.group_ends.partition_point(|&end| end <= row);
                    let group = parquet.metadata.row_group(index);
                    let chunk = group.column(parquet.leaves[column]);
                    let length = group.num_rows() as usize;
                    self.end = parquet.group_ends[index];
                    let pages = pages::open(parquet.whole.clone(), chunk, length, name)?;
                    slot.insert(Cells::new(chunk.column_descr_ptr(), pages, row - (self.end - length), name)?)
                }
            };
            let count = RUN_ROWS.min(rows.end.min(self.end) - row);
            cells.read(count, &mut sink)?;
            row += count;
        }
        sink.column.finish();
        Ok(sink.column)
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
