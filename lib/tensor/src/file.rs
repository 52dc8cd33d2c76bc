//! Whole files of tensors, in five formats. A file is read by its content, and written by its extension.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;

use muster_formats::bytes::Bytes;
use safetensors::SafeTensors;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::MAX_HEADER_BYTES;
use crate::{Array, Contents, Error, LONE_NAME, Tensor, npy, npz, text};

/// The free text that a safetensors file may hold beside its tensors.
pub type Notes = Option<HashMap<String, String>>;

/// An open file.
pub struct TensorFile {
    bytes: Bytes,
}

impl TensorFile {
    /// Maps a file, or reads a pipe; `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { bytes: Bytes::open(path)? })
    }

    /// All of it, for a caller that knows more formats.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether a file that starts with `head` is safetensors, `.npy` or `.npz`.
    pub fn is_binary(head: &[u8]) -> bool {
        is_tensor_file(head) || matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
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
            file if file.starts_with(npy::MAGIC) => Contents::of_npy("", file)?,
            file if is_tensor_file(file) => {
                only(list(file)?.into_iter().map(|tensor| Array::within(file, tensor)).collect())
            }
            file if Self::is_binary(file) => npz::read(file)?,
            file => only(text::read(file)?),
        };
        if let [only] = &mut contents.arrays[..]
            && only.name.is_empty()
        {
            only.name = LONE_NAME.to_owned();
        }
        let mut names = HashSet::new();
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

/// Whether a file that starts with `head` is safetensors or `.npy`.
pub fn is_tensor_file(head: &[u8]) -> bool {
    // Safetensors starts with a length of 8 bytes, whose high half is zero, and then a JSON object.
    head.starts_with(npy::MAGIC) || head.get(4..9) == Some(b"\0\0\0\0{")
}

/// The tensors of a file, in their order there.
pub fn list(file: &[u8]) -> Result<Vec<Tensor>, Error> {
    if file.starts_with(npy::MAGIC) {
        return Ok(vec![npy::describe(file)?]);
    }
    if file.first_chunk().is_some_and(|&length| u64::from_le_bytes(length) > MAX_HEADER_BYTES as u64) {
        return Err(Error::LongHeader);
    }
    let (header_length, metadata) = SafeTensors::read_metadata(file)?;
    let start = size_of::<u64>() + header_length;
    let describe = |(name, info): (String, &TensorInfo)| Tensor {
        name,
        dtype: info.dtype,
        shape: info.shape.clone(),
        column_major: false,
        bytes: start + info.data_offsets.0..start + info.data_offsets.1,
    };
    let mut tensors: Vec<Tensor> = metadata.tensors().into_iter().map(describe).collect();
    tensors.sort_by_key(|tensor| tensor.bytes.start);
    Ok(tensors)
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
    type Err = Error;

    fn from_str(extension: &str) -> Result<Self, Error> {
        match extension.to_lowercase().as_str() {
            "safetensors" => Ok(Self::Safetensors),
            "npy" => Ok(Self::Npy),
            "npz" => Ok(Self::Npz),
            "csv" => Ok(Self::Csv),
            "jsonl" => Ok(Self::JsonLines),
            _ => Err(Error::UnknownFormat(extension.to_owned())),
        }
    }
}

impl Format {
    /// The format that a path's extension names.
    pub fn of(path: &Path) -> Result<Self, Error> {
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
        let info = TensorInfo { dtype: array.dtype, shape: array.shape.clone(), data_offsets: (start, end) };
        (array.name.clone(), info)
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
