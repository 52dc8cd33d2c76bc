//! A tensor file seen as a table: the columns `x0`, `x1`, … of its matrix, and `y` if it has one.

use super::header::positional_names;
use super::{MAX_COLUMNS, Problem};
use crate::bytes::Bytes;
use crate::tensor::{self, Dtype, Tensor};

pub struct Matrix {
    bytes: Bytes,
    pub rows: usize,
    pub names: Vec<String>,
    columns: Vec<Strided>,
}

/// Where a column's values lie.
struct Strided {
    start: usize,
    step: usize,
    gather: Gather,
}

type Gather = fn(column: &[u8], step: usize, rows: &[u32], out: &mut [f64]);

impl Matrix {
    pub fn new(bytes: Bytes) -> Result<Self, Problem> {
        let tensors = tensor::list(&bytes)?;
        let misshapen = || {
            let describe = |tensor: &Tensor| format!("{} {:?}", tensor.name, tensor.shape).trim().to_owned();
            Problem::NotAMatrix(tensors.iter().map(describe).collect::<Vec<_>>().join(", "))
        };
        let x = tensors.iter().find(|tensor| ["x", ""].contains(&&*tensor.name)).ok_or_else(misshapen)?;
        let [rows, width] = x.shape[..] else { return Err(misshapen()) };
        match width {
            0 => return Err(misshapen()),
            1..=MAX_COLUMNS => {}
            _ => return Err(Problem::TooWide(width)),
        }
        let (gather, size) = (gather_for(x.dtype)?, x.dtype.bitsize() / 8);
        let (across, step) = if x.column_major { (rows * size, size) } else { (size, width * size) };
        let mut names = positional_names(width);
        let mut columns: Vec<Strided> = (0..width)
            .map(|column| Strided { start: x.bytes.start + column * across, step, gather })
            .collect();
        if let Some(y) = tensors.iter().find(|tensor| tensor.name == "y") {
            if y.shape != [rows] && y.shape != [rows, 1] {
                return Err(misshapen());
            }
            names.push(y.name.clone());
            columns.push(Strided {
                start: y.bytes.start,
                step: y.dtype.bitsize() / 8,
                gather: gather_for(y.dtype)?,
            });
        }
        Ok(Self { bytes, rows, names, columns })
    }

    /// Stops holding the rows that were read in memory.
    pub fn release(&self) {
        self.bytes.release();
    }

    /// Reads `column` at `rows`, which count from `first_row`.
    pub fn gather(&self, column: usize, first_row: usize, rows: &[u32], out: &mut [f64]) {
        let Strided { start, step, gather } = self.columns[column];
        if !rows.is_empty() {
            gather(&self.bytes[start + first_row * step..], step, rows, out);
        }
    }
}

fn gather_for(dtype: Dtype) -> Result<Gather, Problem> {
    macro_rules! reading {
        ($type:ty) => {
            |column, step, rows, out| {
                for (value, &row) in out.iter_mut().zip(rows) {
                    let bytes = column[row as usize * step..].first_chunk().expect("the row exists");
                    *value = <$type>::from_le_bytes(*bytes) as f64;
                }
            }
        };
    }
    Ok(match dtype {
        Dtype::F32 => reading!(f32),
        Dtype::F64 => reading!(f64),
        Dtype::BOOL | Dtype::U8 => reading!(u8),
        Dtype::I8 => reading!(i8),
        Dtype::U16 => reading!(u16),
        Dtype::I16 => reading!(i16),
        Dtype::U32 => reading!(u32),
        Dtype::I32 => reading!(i32),
        Dtype::U64 => reading!(u64),
        Dtype::I64 => reading!(i64),
        other => return Err(tensor::Error::Type(other.to_string()).into()),
    })
}
