//! Whole files of tensors, in five formats. A file is read by its content, and written by its extension.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use safetensors::SafeTensors;
use safetensors::tensor::{Metadata, TensorInfo};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Array, Error, is_tensor_file, list, npy, text};
use crate::bytes::Bytes;
use crate::inflation;

const ZIP: &[u8] = b"PK";
/// The name of the one tensor of a `.npy` or CSV file.
pub const LONE_NAME: &str = "x";

/// The free text that a safetensors file may hold beside its tensors.
pub type Notes = Option<HashMap<String, String>>;

/// An open file.
pub struct TensorFile(Bytes);

impl TensorFile {
    /// Maps a file, or reads a pipe; `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self(Bytes::open(path)?))
    }

    /// Whether a file that starts with `head` is safetensors, `.npy` or `.npz`.
    pub fn is_binary(head: &[u8]) -> bool {
        is_tensor_file(head)
            || [b"\x03\x04", b"\x05\x06"].iter().any(|kind| head.starts_with(&[ZIP, &kind[..]].concat()))
    }

    /// Whether it is safetensors, `.npy` or `.npz`.
    pub fn holds_binary(&self) -> bool {
        Self::is_binary(&self.0)
    }

    /// Its tensors, in their order.
    pub fn arrays(&self) -> Result<Vec<Array<'_>>, Error> {
        let mut arrays = match &*self.0 {
            file if is_tensor_file(file) => {
                list(file)?.into_iter().map(|tensor| Array::within(file, tensor)).collect()
            }
            file if Self::is_binary(file) => unzipped(file)?,
            file => text::read(file)?,
        };
        if let [only] = &mut arrays[..]
            && only.name.is_empty()
        {
            only.name = LONE_NAME.to_owned();
        }
        let mut names = std::collections::HashSet::new();
        match arrays.iter().find(|array| !names.insert(array.name.clone())) {
            Some(repeated) => Err(Error::Repeated(repeated.name.clone())),
            None => Ok(arrays),
        }
    }

    /// Its notes, if it is a safetensors file with any.
    pub fn notes(&self) -> Notes {
        SafeTensors::read_metadata(&self.0).ok()?.1.metadata().clone()
    }
}

fn unzipped(file: &[u8]) -> Result<Vec<Array<'static>>, Error> {
    let mut archive = ZipArchive::new(Cursor::new(file))?;
    let count = archive.len();
    let sizes = (0..count).map(|index| archive.by_index_raw(index).map(|entry| u128::from(entry.size())));
    if sizes.sum::<Result<u128, _>>()? > inflation::limit(file.len() as u64).into() {
        return Err(Error::Inflated(inflation::exceeded()));
    }
    let member = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index)?, Vec::new());
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let Some(name) = name.strip_suffix(".npy") else { return Err(Error::Member(name)) };
        let size = entry.size();
        (&mut entry)
            .take(size.saturating_add(1))
            .read_to_end(&mut bytes)
            .map_err(zip::result::ZipError::from)?;
        Ok(Array { name: name.to_owned(), ..Array::within(&bytes, npy::describe(&bytes)?).into_owned() })
    };
    (0..count).map(member).collect()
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
            (Self::Npz, _) => write_npz(arrays, output),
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
    let length = (header.len() as u64).to_le_bytes();
    let mut parts = [&length[..], &header].into_iter().chain(ordered.iter().map(|array| &*array.bytes));
    parts.try_for_each(|part| output.write_all(part)).map_err(Error::Write)
}

fn write_npz(arrays: &[Array<'_>], output: &mut impl Write) -> Result<(), Error> {
    let headers: Vec<Vec<u8>> = arrays.iter().map(npy::header_of).collect::<Result<_, _>>()?;
    // In memory, so that sizes stand before the members, where simple readers look for them.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |(array, header): (&Array<'_>, &Vec<u8>)| {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive
            .start_file(format!("{}.npy", array.name), options.large_file(array.bytes.len() >= 1 << 31))?;
        archive.write_all(header).and_then(|()| archive.write_all(&array.bytes))
    };
    let added: io::Result<()> = arrays.iter().zip(&headers).try_for_each(&mut add);
    added.and_then(|()| output.write_all(archive.finish()?.get_ref())).map_err(Error::Write)
}
