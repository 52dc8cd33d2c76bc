//! What the two ONNX tools share.

mod command;
pub mod reading;
pub mod scoring;

use std::num::NonZeroUsize;
use std::path::Path;

use muster_cli::exit::Failure;
use muster_quant::{Error, Mismatch, PotConfig, Problem};
use muster_study::Config;

/// Reads a flag's count, from 1 to `MOST`.
pub fn count_up_to<const MOST: usize>(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST);
    count.ok_or_else(|| format!("give a number from 1 to {MOST}"))
}

/// The keys for quantising, of a config that is sound as a whole.
pub fn load_config(path: Option<&Path>) -> Result<PotConfig, Failure> {
    path.map(|path| Config::load(Some(path), None)).transpose()?;
    Ok(PotConfig::load(path)?)
}

/// Adds the cure to an error that a flag or a tool can cure.
pub fn with_cure(error: Error) -> Failure {
    let cure = match &error {
        Error::UnknownLayer { nearest: None, .. }
        | Error::IgnoredName(_, Mismatch::Name { nearest: None }) => "`onnx-quant layers` lists them",
        Error::File { problem, .. } => match problem {
            Problem::OtherStatistics => "run `onnx-quant calibrate` on this one",
            Problem::NoSampleAxis(_) => "give --batch-size 1",
            Problem::NoFloatOutput | Problem::LabelShape { .. } => "give a command as the metric",
            Problem::NoMetric(_) => "give it labels like those of --data",
            Problem::NoTokenizer => "give --tokenizer",
            Problem::NoTextColumn(_) => "name it with --text",
            Problem::UnknownLabel { nearest: None, .. } => "give every row its class's number, from 0",
            Problem::NoPreprocessing(_) => "give --preprocessor, or --picture-size, --mean and --std",
            Problem::AllSearched => "give others as --test",
            _ => return error.into(),
        },
        _ => return error.into(),
    };
    Failure::bad_input(format!("{}; {cure}", Failure::from(error).message))
}
