//! A tensor file seen as a table: the columns `x0`, `x1`, … of its matrix, and `y` if it has one; or else the
//! fields of a structured array, or columns that a program gives.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use muster_formats::bytes::Bytes;
use muster_formats::spelling::excerpt;
use muster_tensor::{self as tensor, Dtype, Storage, Structured, Tensor};
use rayon::prelude::*;

use crate::Problem;
use crate::limits::MAX_COLUMNS;
use crate::names::positional_names;

/// How many tensors an error describes.
const LISTED: usize = 12;
/// How much one thread searches at a time.
const SEARCH_BYTES: usize = 1 << 18;

/// The cells of a column in memory.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// They keep every bit. NaN is a missing cell.
    Numbers(Vec<f64>),
    /// They are read as the cells of a file are, so they may be dates too. An empty one is missing.
    Words(Vec<String>),
}

impl From<Vec<f64>> for Values {
    fn from(numbers: Vec<f64>) -> Self {
        Self::Numbers(numbers)
    }
}

impl From<Vec<String>> for Values {
    fn from(words: Vec<String>) -> Self {
        Self::Words(words)
    }
}

impl From<Vec<&str>> for Values {
    fn from(words: Vec<&str>) -> Self {
        Self::Words(words.into_iter().map(str::to_owned).collect())
    }
}

pub struct Matrix {
    bytes: Bytes,
    pub rows: usize,
    pub names: Vec<String>,
    /// The tensor `x`, unless the columns are fields with names of their own.
    x: Option<Tensor>,
    columns: Vec<Strided>,
}

/// Where a column's values lie.
struct Strided {
    start: usize,
    step: usize,
    values: Stored,
}

enum Stored {
    Numbers(Gather),
    Text(Storage),
    Words(Vec<String>),
}

type Gather = fn(column: &[u8], step: usize, rows: &[u32], out: &mut [f64]);

impl Matrix {
    pub fn new(mut bytes: Bytes) -> Result<Self, Problem> {
        let tensors = if tensor::is_npz(&bytes) {
            let (values, tensors) = tensor::unpack_npz(&bytes)?;
            bytes = Bytes::Owned(values);
            tensors
        } else if Structured::of(&bytes)?.is_some() {
            return Self::of_fields(bytes);
        } else {
            tensor::list(&bytes)?
        };
        let misshapen = || {
            let describe = |tensor: &Tensor| format!("{} {:?}", tensor.name, tensor.shape);
            let listed =
                tensors.iter().take(LISTED).map(|tensor| excerpt(describe(tensor).trim()).into_owned());
            let listed = Vec::from_iter(listed).join(", ");
            Problem::NotAMatrix(if tensors.is_empty() { "no numbers".to_owned() } else { listed })
        };
        let named =
            |names: &[&str]| names.iter().find_map(|name| tensors.iter().find(|tensor| tensor.name == *name));
        let x = named(&["x", "X", ""]).ok_or_else(misshapen)?;
        let [rows, width] = x.shape[..] else { return Err(misshapen()) };
        match width {
            0 => return Err(misshapen()),
            1..=MAX_COLUMNS => {}
            _ => return Err(Problem::TooWide(width)),
        }
        let gather = gather_for(x.dtype)?;
        let size = x.dtype.bitsize() / 8;
        let (across, step) = if x.column_major { (rows * size, size) } else { (size, width * size) };
        let mut names = positional_names(width);
        let of_x = |column| Strided {
            start: x.bytes.start + column * across,
            step,
            values: Stored::Numbers(gather),
        };
        let mut columns = Vec::from_iter((0..width).map(of_x));
        if let Some(y) = named(&["y", "Y"]) {
            if y.shape != [rows] && y.shape != [rows, 1] {
                return Err(misshapen());
            }
            names.push("y".to_owned());
            let values = Stored::Numbers(gather_for(y.dtype)?);
            columns.push(Strided { start: y.bytes.start, step: y.dtype.bitsize() / 8, values });
        }
        Ok(Self { bytes, rows, names, x: Some(x.clone()), columns })
    }

    fn of_fields(bytes: Bytes) -> Result<Self, Problem> {
        let Structured { fields, shape, record_size: step, bytes: records } =
            Structured::of(&bytes)?.expect("it is structured");
        let [rows] = shape[..] else {
            return Err(Problem::NotAMatrix(format!("records in the shape {shape:?}")));
        };
        let (first, mut names, mut columns) = (bytes.len() - records.len(), Vec::new(), Vec::new());
        for field in fields {
            let count = field.shape.iter().product::<usize>();
            if names.len().saturating_add(count) > MAX_COLUMNS {
                return Err(Problem::TooWide(names.len().saturating_add(count)));
            }
            for index in 0..count {
                let suffix = if field.shape.is_empty() { String::new() } else { index.to_string() };
                names.push(field.name.clone() + &suffix);
                let values = match field.storage {
                    Storage::Numbers(dtype) => Stored::Numbers(gather_for(dtype)?),
                    storage => Stored::Text(storage),
                };
                let start = first + field.offset + index * field.storage.size();
                columns.push(Strided { start, step, values });
            }
        }
        Ok(Self { bytes, rows, names, x: None, columns })
    }

    pub fn of_columns(given: impl IntoIterator<Item = (String, Values)>) -> Result<Self, Problem> {
        let (mut bytes, mut names, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        let mut rows = None;
        for (name, values) in given {
            let start = bytes.len();
            let (found, values) = match values {
                Values::Words(words) => (words.len(), Stored::Words(words)),
                Values::Numbers(numbers) => {
                    bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
                    (numbers.len(), Stored::Numbers(gather_for(Dtype::F64)?))
                }
            };
            let expected = *rows.get_or_insert(found);
            if found != expected {
                return Err(Problem::RaggedColumn { column: name, found, expected });
            }
            if !seen.insert(name.clone()) {
                return Err(Problem::DuplicateColumn(name));
            }
            names.push(name);
            columns.push(Strided { start, step: size_of::<f64>(), values });
        }
        Ok(Self { bytes: Bytes::Owned(bytes), rows: rows.unwrap_or(0), names, x: None, columns })
    }

    /// Whether its columns are named by their positions.
    pub fn is_positional(&self) -> bool {
        self.x.is_some()
    }

    /// Stops holding the rows that were read in memory.
    pub fn release(&self) {
        self.bytes.release();
    }

    /// Whether a column holds strings or dates.
    pub fn is_text(&self, column: usize) -> bool {
        !matches!(self.columns[column].values, Stored::Numbers(_))
    }

    /// A cell as text.
    pub fn text(&self, column: usize, row: usize) -> Cow<'_, [u8]> {
        let Strided { start, step, values } = &self.columns[column];
        match values {
            Stored::Words(words) => words[row].as_bytes().into(),
            Stored::Text(storage) => storage.text(&self.bytes[start + row * step..][..storage.size()]).into(),
            Stored::Numbers(_) => {
                let mut number = [0.0];
                self.gather(column, row, &[0], &mut number);
                number[0].to_string().into_bytes().into()
            }
        }
    }

    /// Reads a `column` of numbers at `rows`, which count from `first_row`.
    pub fn gather(&self, column: usize, first_row: usize, rows: &[u32], out: &mut [f64]) {
        if let Strided { start, step, values: Stored::Numbers(gather) } = self.columns[column]
            && !rows.is_empty()
        {
            gather(&self.bytes[start + first_row * step..], step, rows, out);
        }
    }

    /// Whether `x` is known to have no NaN in `rows`. One pass over them is far faster than one for each column.
    pub fn is_complete(&self, rows: Range<usize>) -> bool {
        fn has_nan<const SIZE: usize>(bytes: &[u8], is_nan: impl Fn([u8; SIZE]) -> bool + Sync) -> bool {
            let search =
                |part: &[u8]| part.as_chunks().0.iter().fold(false, |found, &value| found | is_nan(value));
            bytes.par_chunks(SEARCH_BYTES).any(search)
        }
        self.x.as_ref().filter(|x| !x.column_major).is_some_and(|x| {
            let step = self.columns[0].step;
            let bytes = &self.bytes[x.bytes.start..][rows.start * step..rows.end * step];
            match x.dtype {
                Dtype::F32 => !has_nan(bytes, |value| f32::from_le_bytes(value).is_nan()),
                Dtype::F64 => !has_nan(bytes, |value| f64::from_le_bytes(value).is_nan()),
                _ => true,
            }
        })
    }

    /// Whether a column is one of `x`.
    pub fn is_in_x(&self, column: usize) -> bool {
        self.x.as_ref().is_some_and(|x| column < x.shape[1])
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
