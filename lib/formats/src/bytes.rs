//! A file's contents in memory, without copying them where that can be avoided.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

/// A file's contents, mapped or read.
#[allow(missing_docs)]
pub enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    /// Maps a regular file.
    #[allow(unsafe_code)]
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the map is only read. Like any reader of a mapped file, we rely on its not being
        // rewritten in place meanwhile; replacing it by a rename is harmless.
        Ok(Self::Mapped(unsafe { Mmap::map(file) }?))
    }

    /// Stops holding the pages that were read. They stay in the system's cache, and come back when read again.
    #[allow(unsafe_code)]
    pub fn release(&self) {
        if let Self::Mapped(map) = self {
            // SAFETY: the map is of a file and is never written, so its pages come back with the same bytes.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }

    /// Maps a regular file, and reads anything else; `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        match (path != Path::new("-")).then(|| File::open(path)).transpose()? {
            Some(file) if file.metadata()?.is_file() => return Self::map(&file),
            Some(mut pipe) => pipe.read_to_end(&mut bytes)?,
            None => io::stdin().read_to_end(&mut bytes)?,
        };
        Ok(Self::Owned(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Owned(bytes) => bytes,
        }
    }
}

/// Reads a file that no real use makes longer than `most` bytes.
pub fn read_at_most(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    if file.metadata()?.len() > most { Err(too_large(most)) } else { take_at_most(file, most) }
}

pub(crate) fn take_at_most(input: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(most + 1).read_to_end(&mut bytes)? as u64 > most { Err(too_large(most)) } else { Ok(bytes) }
}

fn too_large(most: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than the limit of {} MiB", most >> 20))
}
