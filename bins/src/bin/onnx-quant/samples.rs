//! `onnx-quant samples`.

use std::path::PathBuf;

use clap::Args;
use muster::quantising::reading::ReadFlags;
use muster_cli::exit::Failure;
use muster_cli::output::emit;
use muster_quant::Model;
use serde_json::json;

#[derive(Args, Debug)]
pub struct Flags {
    /// The model that they are for, or its folder
    #[arg(long, value_name = "FILE|DIR")]
    model: PathBuf,

    /// A text file, a table, or a folder of pictures
    #[arg(long, value_name = "FILE|DIR")]
    data: PathBuf,

    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Do nothing if --data holds tensors already
    #[arg(long)]
    unless_tensors: bool,

    #[command(flatten)]
    reading: ReadFlags,
}

pub fn run(flags: &Flags) -> Result<(), Failure> {
    let model = &Model::open(&flags.model)?;
    if flags.unless_tensors && !flags.reading.reading().applies_to(&flags.data, model) {
        return Ok(());
    }
    let samples = flags.reading.open(&flags.data, model)?;
    // Any other tensor file there would be read as samples too. Those of these names are from a run that was cut short.
    let own = Vec::from_iter(samples.paths_in(&flags.out));
    let is_input =
        |path: &PathBuf| samples.paths().any(|input| input.canonicalize().ok() == path.canonicalize().ok());
    let present = flags.out.read_dir().into_iter().flatten().flatten();
    let mut present = present
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path());
    if present.any(|path| !own.contains(&path) || is_input(&path)) {
        return Err(Failure::bad_input(format!(
            "{}: it holds other files; give --out a new folder",
            flags.out.display()
        )));
    }
    samples.save_in(&flags.out)?;
    emit(&json!({"folder": flags.out.to_string_lossy(), "samples": samples.count(), "files": own.len()}))
}
