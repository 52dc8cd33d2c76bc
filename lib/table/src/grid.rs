//! The formats whose rows are found by their numbers: Parquet, tensors, and columns in memory.

use std::ops::Range;
use std::sync::Arc;

use crate::matrix::Matrix;
use crate::share::Portion;
use crate::{Error, Problem, Request, Share, Table};

/// The cells in one batch.
const BATCH_CELLS: usize = 1 << 20;

/// What a file says of a column, which its cells cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Declared {
    /// It holds strings.
    Text,
    /// It holds categories that have no order.
    Categories,
    /// It names the rows.
    Index,
}

/// Reads some columns, in one run of rows after the other.
pub type Reader = Box<dyn FnMut(Range<usize>) -> Result<Table, Problem> + Send>;
type NewReader = Box<dyn Fn(&[Request]) -> Reader + Send + Sync>;

pub struct Grid {
    pub names: Vec<String>,
    /// For each column, unless the format declares nothing.
    pub declared: Vec<Option<Declared>>,
    pub rows: usize,
    /// Whether its columns are named by their positions.
    pub is_positional: bool,
    /// Whether the columns that are not requested stay out of memory.
    pub skips_columns: bool,
    pub reader: NewReader,
}

impl From<Matrix> for Grid {
    fn from(matrix: Matrix) -> Self {
        let matrix = Arc::new(matrix);
        Self {
            names: matrix.names.clone(),
            declared: Vec::new(),
            rows: matrix.rows,
            is_positional: matrix.is_positional(),
            skips_columns: false,
            reader: Box::new(move |requests| {
                let matrix = matrix.clone();
                let requests = requests.to_vec();
                let mut is_first = true;
                Box::new(move |rows| {
                    if !std::mem::take(&mut is_first) {
                        matrix.release();
                    }
                    Table::of_matrix(&matrix, rows, &requests)
                })
            }),
        }
    }
}

impl Grid {
    pub fn share(self, file: String, rows: Range<usize>) -> Result<Share, Error> {
        if rows.len() > u32::MAX as usize {
            return Err(Error::in_file(&file)(Problem::TooLong(rows.len())));
        }
        // Tensors are read where they lie.
        let cells = if self.skips_columns { rows.len() * self.names.len() } else { 0 };
        Ok(Share::new(cells as u64, move |requests, portion, visit| {
            let is_whole = portion == Portion::Whole || cells == 0;
            let step = if is_whole { rows.len().max(1) } else { BATCH_CELLS.div_ceil(requests.len().max(1)) };
            let mut read = (self.reader)(requests);
            for start in (rows.start..rows.end.max(rows.start + 1)).step_by(step) {
                visit(read(start..rows.end.min(start + step)).map_err(Error::in_file(&file))?);
            }
            Ok(())
        }))
    }

    pub fn batches(self, requests: &[Request]) -> impl Iterator<Item = Result<Table, Problem>> + use<> {
        let width = if self.skips_columns { requests.len() } else { self.names.len() };
        let step = BATCH_CELLS.div_ceil(width.max(1));
        let mut read = (self.reader)(requests);
        (0..self.rows).step_by(step).map(move |start| read(start..self.rows.min(start + step)))
    }
}
