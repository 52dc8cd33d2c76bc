//! Where the output of a tool goes: a file that appears only when whole, or a stream.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use muster_formats::atomic::AtomicFile;
use muster_formats::paths::{is_standard_output, is_stream, replaces};

use crate::exit::Failure;

/// Refuses an `output`, given by `flag`, that is one of the `inputs` under any name. The input `-` is the file
/// that standard input was redirected from.
pub fn spare_inputs(
    flag: &str,
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), Failure> {
    let Some(input) = inputs.into_iter().find(|input| replaces(output, input.as_ref())) else {
        return Ok(());
    };
    let input = input.as_ref();
    let name = if input == Path::new("-") { "on standard input".into() } else { input.to_string_lossy() };
    let fault = format!("writing it would replace the input {name}; give {flag} another path");
    Err(Failure::bad_input(format!("{}: {fault}", output.display())))
}

/// An open output.
pub enum Destination<'a> {
    /// Standard output.
    Standard,
    /// A pipe or a device, which must not be replaced by a file.
    Stream(&'a Path, File),
    /// A regular file.
    File(&'a Path, AtomicFile),
}

impl<'a> Destination<'a> {
    /// `-` is standard output.
    pub fn open(path: &'a Path) -> Result<Self, Failure> {
        let opened = if is_standard_output(path) {
            Ok(Self::Standard)
        } else if is_stream(path) {
            File::options().write(true).open(path).map(|file| Self::Stream(path, file))
        } else {
            AtomicFile::create(path).and_then(|mut file| file.flush().map(|()| Self::File(path, file)))
        };
        opened.map_err(|error| {
            Failure::bad_input(format!("{}: cannot write it: {error}; check its folder", path.display()))
        })
    }

    /// Writes all of `bytes`.
    pub fn put(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.write_all(bytes).map_err(|error| self.failure(error))
    }

    /// What an error in writing to it means.
    pub fn failure(&self, error: io::Error) -> Failure {
        match self {
            Self::Standard => Failure::from_output(error),
            Self::Stream(path, _) | Self::File(path, _) => unwritten(path, &error),
        }
    }

    /// Puts a file in its place.
    pub fn finish(mut self) -> Result<(), Failure> {
        match self {
            Self::Standard | Self::Stream(..) => self.flush().map_err(|error| self.failure(error)),
            Self::File(path, file) => file.commit().map_err(|error| unwritten(path, &error)),
        }
    }
}

impl Write for Destination<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Standard => io::stdout().write(bytes),
            Self::Stream(_, file) => file.write(bytes),
            Self::File(_, file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Standard => io::stdout().flush(),
            Self::Stream(..) | Self::File(..) => Ok(()),
        }
    }
}

fn unwritten(path: &Path, error: &io::Error) -> Failure {
    Failure::failed(format!("{}: cannot write it: {error}", path.display()))
}
