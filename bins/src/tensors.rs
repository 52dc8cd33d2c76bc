//! What the two tensor tools share.

use std::path::Path;

use muster_tensor::{Array, Error, Format, Notes};

use muster_cli::destination::Destination;
use muster_cli::exit::Failure;

/// Bad input in the file at `path`.
pub fn in_file(path: &Path) -> impl Fn(Error) -> Failure {
    move |error| match path.to_str() {
        Some("-") => Failure::bad_input(format!("standard input: {error}")),
        _ => Failure::bad_input(format!("{}: {error}", path.display())),
    }
}

/// Writes a file whole or not at all; `-` is standard output.
pub fn write_tensors(path: &Path, format: Format, arrays: &[Array<'_>], notes: Notes) -> Result<(), Failure> {
    let mut destination = Destination::open(path)?;
    match format.write(arrays, notes, &mut destination) {
        Ok(()) => destination.finish(),
        Err(Error::Write(error)) => Err(destination.failure(error)),
        Err(unfit) => Err(Failure::bad_input(unfit)),
    }
}
