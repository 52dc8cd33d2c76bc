//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{self, Cursor, Read, Write};

use muster_formats::inflation;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Array, Contents, Error, Tensor, npy};

/// Whether a file that starts with `head` is a zip archive whose first member is a `.npy` file.
pub fn is_npz(head: &[u8]) -> bool {
    const NAME_LENGTH: usize = 26;
    const NAME: usize = 30;
    let name = || head.get(NAME..)?.get(..u16::from_le_bytes(*head[NAME_LENGTH..].first_chunk()?).into());
    head.starts_with(b"PK\x03\x04") && name().is_some_and(|name| name.ends_with(b".npy"))
}

pub fn read(file: &[u8]) -> Result<Contents<'static>, Error> {
    let mut archive = ZipArchive::new(Cursor::new(file))?;
    let mut contents = Contents::default();
    let count = archive.len();
    let sizes = (0..count).map(|index| archive.by_index_raw(index).map(|entry| u128::from(entry.size())));
    if sizes.sum::<Result<u128, _>>()? > inflation::limit(file.len() as u64).into() {
        return Err(Error::Inflated(inflation::exceeded()));
    }
    for index in 0..count {
        let (mut entry, mut bytes) = (archive.by_index(index)?, Vec::new());
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let Some(name) = name.strip_suffix(".npy") else { return Err(Error::Member(name)) };
        let size = entry.size();
        (&mut entry).take(size.saturating_add(1)).read_to_end(&mut bytes).map_err(ZipError::from)?;
        let member = Contents::of_npy(name, &bytes)?;
        contents.arrays.extend(member.arrays.into_iter().map(Array::into_owned));
        contents.others.extend(member.others);
    }
    Ok(contents)
}

/// The values of all its tensors, and where each lies among them.
pub fn unpack_npz(file: &[u8]) -> Result<(Vec<u8>, Vec<Tensor>), Error> {
    let mut values = Vec::new();
    let place = |Array { name, dtype, shape, bytes }: Array| {
        let start = values.len();
        if start == 0 {
            values = bytes.into_owned()
        } else {
            values.extend_from_slice(&bytes)
        }
        Tensor { name, dtype, shape, column_major: false, bytes: start..values.len() }
    };
    let tensors = read(file)?.arrays.into_iter().map(place).collect();
    Ok((values, tensors))
}

pub fn write(arrays: &[Array<'_>], output: &mut impl Write) -> Result<(), Error> {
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
