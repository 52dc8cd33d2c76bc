//! Where the forecasts go.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use muster::exit::Failure;
use muster_formats::atomic::AtomicFile;

pub enum Destination<'a> {
    Standard,
    /// A pipe or a device, which must not be replaced by a file.
    Stream(&'a Path, File),
    File(&'a Path, AtomicFile),
}

impl<'a> Destination<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Failure> {
        let opened = if path == Path::new("-") || path == Path::new("/dev/stdout") {
            Ok(Self::Standard)
        } else if path.metadata().is_ok_and(|found| !found.is_file()) {
            File::options().write(true).open(path).map(|file| Self::Stream(path, file))
        } else {
            AtomicFile::create(path).map(|file| Self::File(path, file))
        };
        opened.map_err(|error| {
            Failure::bad_input(format!("{}: cannot write it: {error}; check --output", path.display()))
        })
    }

    /// Writes whole lines.
    pub fn write(&mut self, text: &[u8]) -> Result<(), Failure> {
        match self {
            Self::Standard => io::stdout().write_all(text).map_err(Failure::from_output),
            Self::Stream(path, file) => file.write_all(text).map_err(|error| unwritten(path, &error)),
            Self::File(path, file) => file.write_all(text).map_err(|error| unwritten(path, &error)),
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        match self {
            Self::Standard | Self::Stream(..) => Ok(()),
            Self::File(path, file) => file.commit().map_err(|error| unwritten(path, &error)),
        }
    }
}

fn unwritten(path: &Path, error: &io::Error) -> Failure {
    Failure::failed(format!("{}: cannot write it: {error}", path.display()))
}
