//! Whole files of tensors, in five formats. A file is read by its content, and written by its extension.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use safetensors::SafeTensors;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::{
    Array, Contents, CsvReader, Error, MAX_HEADER_BYTES, is_npy, is_tensor_file, list, npy, npz, text,
};
use muster_formats::bytes::Bytes;

const ZIP: &[u8] = b"PK";
/// The name of the one tensor of a `.npy` or CSV file.
pub const LONE_NAME: &str = "x";

/// The free text that a safetensors file may hold beside its tensors.
pub type Notes = Option<HashMap<String, String>>;

/// An open file.
pub struct TensorFile {
    bytes: Bytes,
    read_csv: CsvReader,
}

impl TensorFile {
    /// Maps a file, or reads a pipe; `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_or_csv(path, |_| Err(Error::NotTensors))
    }

    /// The same, for a caller that can read tables too.
    pub fn open_or_csv(path: &Path, read_csv: CsvReader) -> Result<Self, Error> {
        Ok(Self { bytes: Bytes::open(path)?, read_csv })
    }

    /// Whether a file that starts with `head` is safetensors, `.npy` or `.npz`.
    pub fn is_binary(head: &[u8]) -> bool {
        is_tensor_file(head)
            || [b"\x03\x04", b"\x05\x06"].iter().any(|kind| head.starts_with(&[ZIP, &kind[..]].concat()))
    }

    /// Whether it is safetensors, `.npy` or `.npz`.
    pub fn holds_binary(&self) -> bool {
        Self::is_binary(&self.bytes)
    }

    /// Its tensors, in their order.
    pub fn arrays(&self) -> Result<Vec<Array<'_>>, Error> {
        Ok(self.contents()?.arrays)
    }

    /// Its tensors, and whatever else it holds.
    pub fn contents(&self) -> Result<Contents<'_>, Error> {
        let only = |arrays| Contents { arrays, others: Vec::new() };
        let mut contents = match &*self.bytes {
            file if is_npy(file) => Contents::of_npy("", file)?,
            file if is_tensor_file(file) => {
                only(list(file)?.into_iter().map(|tensor| Array::within(file, tensor)).collect())
            }
            file if Self::is_binary(file) => npz::read(file)?,
            file => only(text::read(file, self.read_csv)?),
        };
        if let [only] = &mut contents.arrays[..]
            && only.name.is_empty()
        {
            only.name = LONE_NAME.to_owned();
        }
        let mut names = std::collections::HashSet::new();
        match contents.arrays.iter().find(|array| !names.insert(array.name.clone())) {
            Some(repeated) => Err(Error::Repeated(repeated.name.clone())),
            None => Ok(contents),
        }
    }

    /// Its notes, if it is a safetensors file with any.
    pub fn notes(&self) -> Notes {
        SafeTensors::read_metadata(&self.bytes).ok()?.1.metadata().clone()
    }
}

/// A format to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Format {
    Safetensors,
    Npy,
    Npz,
    Csv,
    JsonLines,
}

impl std::str::FromStr for Format {
    type Err = String;

    fn from_str(extension: &str) -> Result<Self, String> {
        match extension.to_lowercase().as_str() {
            "safetensors" => Ok(Self::Safetensors),
            "npy" => Ok(Self::Npy),
            "npz" => Ok(Self::Npz),
            "csv" => Ok(Self::Csv),
            "jsonl" => Ok(Self::JsonLines),
            _ => Err(format!("{extension:?} is no format; choose from safetensors, npy, npz, csv and jsonl")),
        }
    }
}

impl Format {
    /// The format that a path's extension names.
    pub fn of(path: &Path) -> Result<Self, String> {
        path.extension().unwrap_or_default().to_string_lossy().parse()
    }

    /// Writes `arrays`. Only safetensors keeps the `notes`.
    pub fn write(self, arrays: &[Array<'_>], notes: Notes, output: &mut impl Write) -> Result<(), Error> {
        match (self, arrays) {
            (Self::Safetensors, _) => write_safetensors(arrays, notes, output),
            (Self::Npz, _) => npz::write(arrays, output),
            (Self::JsonLines, _) => arrays.iter().try_for_each(|array| text::write_json(array, output)),
            (Self::Npy, [only]) => [&npy::header_of(only)?[..], &only.bytes]
                .iter()
                .try_for_each(|part| output.write_all(part).map_err(Error::Write)),
            (Self::Csv, [only]) => text::write_csv(only, output),
            (Self::Npy | Self::Csv, _) => Err(Error::NotOne(arrays.len())),
        }
    }
}

/// Streams the values, which the crate's own writer would first copy.
fn write_safetensors(arrays: &[Array<'_>], notes: Notes, output: &mut impl Write) -> Result<(), Error> {
    // With the widest types first, every tensor is aligned in a mapped file.
    let mut ordered: Vec<&Array<'_>> = arrays.iter().collect();
    ordered.sort_by_key(|array| std::cmp::Reverse(array.dtype.bitsize()));
    let mut end = 0;
    let describe = |array: &&Array<'_>| {
        let start = end;
        end += array.bytes.len();
        (
            array.name.clone(),
            TensorInfo { dtype: array.dtype, shape: array.shape.clone(), data_offsets: (start, end) },
        )
    };
    let metadata = Metadata::new(notes, ordered.iter().map(describe).collect())?;
    let mut header = serde_json::to_value(&metadata).map_err(|error| Error::Write(error.into()))?;
    // The same tensors and notes give the same bytes.
    if let Some(notes) = header.get_mut("__metadata__") {
        notes.sort_all_objects();
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() > MAX_HEADER_BYTES {
        return Err(Error::LongHeader);
    }
    let length = (header.len() as u64).to_le_bytes();
    let mut parts = [&length[..], &header].into_iter().chain(ordered.iter().map(|array| &*array.bytes));
    parts.try_for_each(|part| output.write_all(part)).map_err(Error::Write)
}
