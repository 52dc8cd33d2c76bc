//! What the two tensor tools share.

use std::path::Path;

use muster_cli::destination::Destination;
use muster_cli::exit::Failure;
use muster_formats::paths::name_of;
use muster_tensor::{Array, Contents, Error, Format, Notes, TensorFile};

/// Bad input in the file at `path`.
pub fn in_file(path: &Path) -> impl Fn(Error) -> Failure {
    move |error| Failure::bad_input(format!("{}: {error}", name_of(path)))
}

/// All that the `file` at `path` holds. A table is one matrix.
pub fn contents<'a>(file: &'a TensorFile, path: &Path) -> Result<Contents<'a>, Failure> {
    match file.contents() {
        Err(Error::NotTensors) => {
            let matrix = muster_table::csv_matrix(&name_of(path), file.bytes())?;
            Ok(Contents { arrays: vec![matrix], others: Vec::new() })
        }
        contents => contents.map_err(in_file(path)),
    }
}

/// Writes a file whole or not at all; `-` is standard output. `means` says how to cure what the format cannot hold.
pub fn write_tensors(
    path: &Path,
    format: Format,
    arrays: &[Array<'_>],
    notes: Notes,
    means: fn(&Error) -> &str,
) -> Result<(), Failure> {
    let mut destination = Destination::open(path)?;
    match format.write(arrays, notes, &mut destination) {
        Ok(()) => destination.finish(),
        Err(Error::Write(error)) => Err(destination.failure(error)),
        Err(unfit) => Err(Failure::bad_input(format!("{unfit}{}", means(&unfit)))),
    }
}
