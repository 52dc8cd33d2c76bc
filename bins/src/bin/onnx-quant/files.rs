//! What the subcommands read and write.

use std::path::{Path, PathBuf};

use clap::Args;
use muster::quantising::with_cure;
use muster_cli::destination::spare_inputs;
use muster_cli::exit::Failure;
use muster_formats::atomic::folder_of;
use muster_formats::paths::is_stream;
use muster_quant::{Model, Quantiser, Statistics};

/// A float model and its statistics.
#[derive(Args, Debug)]
pub struct Source {
    /// The float model, or its folder
    #[arg(long, value_name = "FILE|DIR")]
    pub model: PathBuf,

    /// What `calibrate` wrote for it
    #[arg(long, value_name = "FILE")]
    pub statistics: PathBuf,
}

impl Source {
    pub fn quantiser(&self, model: &Model) -> Result<Quantiser, Failure> {
        Quantiser::new(model, Statistics::open(&self.statistics)?).map_err(with_cure)
    }
}

/// Writes a model and returns its size, unless the file for its weights is one of the `inputs`.
pub fn save(model: &Model, path: &Path, weights_apart: bool, inputs: &[&Path]) -> Result<u64, Failure> {
    if !weights_apart && !model.needs_external_weights() {
        return Ok(model.save(path)?);
    }
    check_output(&Model::weights_path(path), inputs)?;
    Ok(model.save_with_external_weights(path)?)
}

/// Refuses, before any work is done, a path that cannot be written or that is one of the inputs.
pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<(), Failure> {
    spare_inputs("--out", path, inputs)?;
    let problem = match tempfile::tempfile_in(folder_of(path)) {
        _ if path == Path::new("-") || is_stream(path) => "it is no plain file".to_owned(),
        Err(error) => format!("cannot write in its folder: {}", error.kind()),
        Ok(_) => return Ok(()),
    };
    Err(Failure::bad_input(format!("{}: {problem}; give --out another path", path.display())))
}
