//! What NumPy stores besides plain numbers: strings, dates, and records of named fields.

use jiff::Timestamp;

use crate::{Dtype, Error, npy};

/// A date that is missing.
const NOT_A_TIME: i64 = i64::MIN;

/// How the values of a field are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Storage {
    Numbers(Dtype),
    /// So many bytes of text.
    Bytes(usize),
    /// So many characters, of four bytes each.
    Characters(usize),
    /// Counts of so many nanoseconds since 1970.
    Dates(i64),
}

impl Storage {
    /// That of a type's code, such as `<f4` or `<U12`.
    fn of(code: &str) -> Result<Self, Error> {
        const SECOND: i64 = 1_000_000_000;
        const UNITS: [(&str, i64); 7] = [
            ("D", 86_400 * SECOND),
            ("h", 3600 * SECOND),
            ("m", 60 * SECOND),
            ("s", SECOND),
            ("ms", 1_000_000),
            ("us", 1000),
            ("ns", 1),
        ];
        let length = |prefix| code.strip_prefix(prefix)?.parse::<u32>().ok().map(|length| length as usize);
        let unit = UNITS.iter().find(|(unit, _)| code == format!("<M8[{unit}]"));
        let other = length("|S").map(Self::Bytes).or(length("<U").map(Self::Characters));
        other
            .or(unit.map(|&(_, unit)| Self::Dates(unit)))
            .map_or_else(|| npy::dtype(code).map(Self::Numbers), Ok)
    }

    /// The bytes of one value.
    pub fn size(self) -> usize {
        match self {
            Self::Numbers(dtype) => dtype.bitsize() / 8,
            Self::Bytes(length) => length,
            Self::Characters(length) => 4 * length,
            Self::Dates(_) => size_of::<i64>(),
        }
    }

    /// A value that is no number, as a cell of text would hold it.
    pub fn text(self, value: &[u8]) -> Vec<u8> {
        match self {
            Self::Numbers(_) | Self::Bytes(_) => {
                value.iter().copied().take_while(|&byte| byte != 0).collect()
            }
            Self::Characters(_) => {
                let codes = value.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
                let letter = |code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                String::from_iter(codes.take_while(|&code| code != 0).map(letter)).into()
            }
            Self::Dates(unit) => match i64::from_le_bytes(*value.first_chunk().expect("a whole value")) {
                NOT_A_TIME => Vec::new(),
                count => {
                    let moment = Timestamp::from_nanosecond(i128::from(count) * i128::from(unit));
                    moment.map_or_else(|_| count.to_string(), |moment| moment.to_string()).into()
                }
            },
        }
    }
}

/// One field of a structured array.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Field {
    pub name: String,
    /// Its type, as NumPy writes it.
    pub code: String,
    pub storage: Storage,
    /// Its axes within one record.
    pub shape: Vec<usize>,
    /// Where it starts in a record, and its length there.
    pub offset: usize,
    pub size: usize,
}

/// The layout of a structured array, whose `bytes` are known to hold whole records.
#[allow(missing_docs)]
pub struct Structured<'a> {
    pub fields: Vec<Field>,
    pub shape: Vec<usize>,
    pub record_size: usize,
    pub bytes: &'a [u8],
}

impl<'a> Structured<'a> {
    /// That of a file, if it is a `.npy` and structured.
    pub fn of(file: &'a [u8]) -> Result<Option<Self>, Error> {
        if !file.starts_with(npy::MAGIC) {
            return Ok(None);
        }
        let header = npy::Header::of(file)?;
        let Some(mut list) = header.descr.strip_prefix('[') else { return Ok(None) };
        let mut fields = Vec::new();
        let mut record_size = 0_usize;
        while let Some(rest) = list.trim_start_matches([',', ' ']).strip_prefix('(') {
            let (name, code, shape);
            (name, code, shape, list) = entry(rest).ok_or(Error::NestedFields)?;
            let padding = code.strip_prefix("|V").and_then(|length| length.parse::<usize>().ok());
            let storage = padding.map_or_else(|| Storage::of(code), |length| Ok(Storage::Bytes(length)))?;
            let offset = record_size;
            let size = npy::size_of_all(&shape, storage.size())?;
            record_size = record_size.checked_add(size).ok_or(npy::MISFIT)?;
            if padding.is_none() {
                fields.push(Field { name: name.into(), code: code.into(), storage, shape, offset, size });
            }
        }
        if record_size == 0 || header.column_major && header.shape.len() > 1 {
            return Err(Error::NestedFields);
        }
        let bytes = &file[header.values(file, record_size)?];
        Ok(Some(Self { fields, shape: header.shape, record_size, bytes }))
    }

    /// A field's values from all records, side by side.
    pub(crate) fn gather(&self, field: &Field) -> Vec<u8> {
        let records = self.bytes.chunks_exact(self.record_size);
        records.flat_map(|record| &record[field.offset..][..field.size]).copied().collect()
    }
}

/// The name, the type and the shape of `'a', '<f4', (2,))`, and what follows it.
fn entry(text: &str) -> Option<(&str, &str, Vec<usize>, &str)> {
    fn quoted(text: &str) -> Option<(&str, &str)> {
        let text = text.trim_start_matches([',', ' ']);
        let quote = text.chars().next().filter(|quote| ['\'', '"'].contains(quote))?;
        text[1..].split_once(quote)
    }
    let (name, rest) = quoted(text)?;
    let (code, rest) = quoted(rest)?;
    let (shape, rest) = match rest.trim_start_matches([',', ' ']).strip_prefix('(') {
        Some(rest) => rest.split_once(')')?,
        None => ("", rest),
    };
    Some((name, code, npy::lengths(shape)?, rest.strip_prefix(')')?))
}
