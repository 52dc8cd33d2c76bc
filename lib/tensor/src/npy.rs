//! The header of a `.npy` file: a Python dictionary of three keys, after a version and a length.

use std::ops::Range;

use muster_formats::spelling;

use crate::error::{MAX_AXES, MAX_HEADER_BYTES};
use crate::{Array, Dtype, Error, Tensor};

pub const MAGIC: &[u8] = b"\x93NUMPY";

const TYPES: [(&str, Dtype); 12] = [
    ("<f2", Dtype::F16),
    ("<f4", Dtype::F32),
    ("<f8", Dtype::F64),
    ("|b1", Dtype::BOOL),
    ("|u1", Dtype::U8),
    ("|i1", Dtype::I8),
    ("<u2", Dtype::U16),
    ("<i2", Dtype::I16),
    ("<u4", Dtype::U32),
    ("<i4", Dtype::I32),
    ("<u8", Dtype::U64),
    ("<i8", Dtype::I64),
];

pub const MISFIT: Error = Error::Npy("its length does not fit its shape");
const UNREADABLE: Error = Error::Npy("its header cannot be understood");

pub struct Header<'a> {
    /// The text from the values' type on: a code in quotes, or a list of fields.
    pub descr: &'a str,
    pub shape: Vec<usize>,
    pub column_major: bool,
    /// Where the values start.
    pub start: usize,
}

impl<'a> Header<'a> {
    pub fn of(file: &'a [u8]) -> Result<Self, Error> {
        let (header, start) = header(file).ok_or(Error::Npy("its header is cut short"))?;
        if header.len() > MAX_HEADER_BYTES {
            return Err(Error::LongHeader);
        }
        let after = |key: &str| header.rsplit_once(key).map(|(_, rest)| rest.trim_start()).ok_or(UNREADABLE);
        let shape = between(after("'shape':")?, '(', ')').and_then(lengths).ok_or(UNREADABLE)?;
        if shape.len() > MAX_AXES {
            return Err(Error::TooManyAxes);
        }
        let column_major = after("'fortran_order':").is_ok_and(|order| order.starts_with("True"));
        Ok(Self { descr: after("'descr':")?, shape, column_major, start })
    }

    /// The code of the values' type, unless they are records.
    pub fn code(&self) -> Option<&'a str> {
        between(self.descr, '\'', '\'')
    }

    /// Where the values lie in `file`, if each has `size` bytes.
    pub fn values(&self, file: &[u8], size: usize) -> Result<Range<usize>, Error> {
        let values = self.start..file.len();
        if size_of_all(&self.shape, size)? == values.len() { Ok(values) } else { Err(MISFIT) }
    }
}

pub fn describe(file: &[u8]) -> Result<Tensor, Error> {
    let header = Header::of(file)?;
    let dtype = dtype(header.code().ok_or(UNREADABLE)?)?;
    let bytes = header.values(file, dtype.bitsize() / 8)?;
    Ok(Tensor { name: String::new(), dtype, shape: header.shape, column_major: header.column_major, bytes })
}

/// The inside of a tuple such as `(3, 2)`.
pub fn lengths(tuple: &str) -> Option<Vec<usize>> {
    let lengths = tuple.split(',').map(str::trim).filter(|length| !length.is_empty());
    lengths.map(|length| length.parse().ok()).collect()
}

pub fn size_of_all(shape: &[usize], size: usize) -> Result<usize, Error> {
    shape.iter().try_fold(size, |size, &length| size.checked_mul(length)).ok_or(MISFIT)
}

/// The dictionary's text, and where the values start.
fn header(file: &[u8]) -> Option<(&str, usize)> {
    let (start, length) = match *file.get(MAGIC.len()..)? {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]) as usize),
        [_, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return None,
    };
    Some((str::from_utf8(file.get(start..start + length)?).ok()?, start + length))
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.strip_prefix(open)?.split_once(close)?.0)
}

pub fn dtype(code: &str) -> Result<Dtype, Error> {
    // Some writers give a single byte an order too.
    let is_named =
        |known: &str| known == code || (known.starts_with('|') && code.strip_prefix('<') == known.get(1..));
    TYPES.iter().find(|(known, _)| is_named(known)).map(|&(_, dtype)| dtype).ok_or_else(|| {
        if code == "|O" { Error::Objects } else { Error::Type(spelling::excerpt(code).into_owned()) }
    })
}

/// What stands before an array's bytes in its file, padded so that they are aligned.
pub fn header_of(array: &Array<'_>) -> Result<Vec<u8>, Error> {
    let (code, _) =
        TYPES.iter().find(|(_, dtype)| *dtype == array.dtype).ok_or(Error::NotInNumpy(array.dtype))?;
    let lengths: Vec<String> = array.shape.iter().map(usize::to_string).collect();
    let shape = lengths.join(", ") + if lengths.len() == 1 { "," } else { "" };
    let dictionary = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let prefix = MAGIC.len() + 4;
    let length = (prefix + dictionary.len() + 1).next_multiple_of(64) - prefix;
    let stated = u16::try_from(length).map_err(|_| Error::Npy("it would have too many axes"))?;
    Ok([MAGIC, &[1, 0], &stated.to_le_bytes(), format!("{dictionary:<0$}\n", length - 1).as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(dictionary: &str, values: usize) -> Vec<u8> {
        let length = (dictionary.len() as u16).to_le_bytes();
        [MAGIC, &[1, 0], &length, dictionary.as_bytes(), &vec![0; values]].concat()
    }

    #[test]
    fn reads_type_shape_and_order() {
        let tensor =
            describe(&file("{'descr': '<f4', 'fortran_order': True, 'shape': (3, 2), }\n", 24)).unwrap();
        assert_eq!((tensor.dtype, tensor.shape, tensor.column_major), (Dtype::F32, vec![3, 2], true));
        assert_eq!(tensor.bytes.len(), 24);
    }

    #[test]
    fn refuses_every_truncation_and_an_absurd_shape() {
        let whole = file("{'descr': '<f8', 'fortran_order': False, 'shape': (2,), }\n", 16);
        assert!((0..whole.len()).all(|length| describe(&whole[..length]).is_err()));
        let absurd = "{'descr': '<f8', 'fortran_order': False, 'shape': (4294967296, 4294967296), }";
        assert!(matches!(describe(&file(absurd, 0)), Err(Error::Npy(_))));
    }
}
