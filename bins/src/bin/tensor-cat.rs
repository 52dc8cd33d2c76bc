//! `tensor-cat`: lists, summarises, compares and converts tensor files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use muster::exit::{Exit, Failure, finish};
use muster::output::emit;
use muster::tensors::{in_file, write_tensors};
use muster_formats::spelling;
use muster_formats::tensor::{Array, Codec, Difference, Dtype, Format, Summary, TensorFile, Tolerance};
use serde_json::json;

/// Lists, summarises, compares and converts tensor files
///
/// It reads safetensors, .npy, .npz, CSV and JSON lines, which it tells by content; - is standard input.
#[derive(Parser)]
#[command(
    name = "tensor-cat",
    version,
    after_help = "Example:\n  tensor-cat compare found.safetensors expected.npz --rtol 1e-4"
)]
struct Flags {
    /// Only this tensor; may be repeated
    #[arg(long, global = true, value_name = "NAME")]
    tensor: Vec<String>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print each tensor's name, type and shape
    #[command(after_help = "Example:\n  tensor-cat list model.safetensors")]
    List { file: PathBuf },
    /// Print those, with the least, greatest, mean and standard deviation of the finite values
    #[command(visible_aliases = ["summarise", "summarize"], after_help = "Example:\n  tensor-cat summary grad.npz")]
    Summary { file: PathBuf },
    /// Print how each tensor differs from the expected one; exit 1 if any is missing or outside the tolerance
    #[command(after_help = "Example:\n  tensor-cat compare found.npy expected.npy --atol 1e-6")]
    Compare {
        found: PathBuf,
        expected: PathBuf,

        /// The difference that is always allowed
        #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = tolerance)]
        atol: f64,

        /// The further difference that is allowed, as a share of the expected value
        #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = tolerance)]
        rtol: f64,
    },
    /// Write the tensors in another format or type
    #[command(after_help = "Example:\n  tensor-cat convert model.npz model.safetensors")]
    Convert {
        input: PathBuf,

        /// A file, whose extension is its format, or - for standard output
        #[arg(default_value = "-")]
        output: PathBuf,

        /// safetensors, npy, npz, csv or jsonl [default: the extension, or jsonl on standard output]
        #[arg(long, value_name = "FORMAT")]
        to: Option<Format>,

        /// The type of every tensor, such as f32, bf16 or i64. Floats are rounded; integers must be exact
        #[arg(long, value_name = "TYPE", value_parser = dtype)]
        dtype: Option<Dtype>,
    },
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&size: &f64| size >= 0.0 && size.is_finite())
        .ok_or("give a number of 0 or more")
}

fn dtype(text: &str) -> Result<Dtype, &'static str> {
    let named =
        serde_json::from_value(json!(text.to_uppercase())).ok().filter(|&dtype| Codec::of(dtype).is_ok());
    named.ok_or("choose from f64, f32, f16, bf16, bool, and i or u with 8, 16, 32 or 64")
}

fn main() -> ExitCode {
    finish(run(&muster::usage::parse()))
}

fn open(path: &Path) -> Result<TensorFile, Failure> {
    TensorFile::open(path).map_err(in_file(path))
}

impl Flags {
    /// The file's tensors, or those that `--tensor` names.
    fn select<'a>(&self, file: &'a TensorFile, path: &Path) -> Result<Vec<Array<'a>>, Failure> {
        let mut arrays = file.arrays().map_err(in_file(path))?;
        if let Some(name) = self.tensor.iter().find(|&name| arrays.iter().all(|array| array.name != *name)) {
            let advice = spelling::advice(name, arrays.iter().map(|array| array.name.as_str()));
            return Err(Failure::bad_input(format!("{} has no tensor {name:?}; {advice}", path.display())));
        }
        arrays.retain(|array| self.tensor.is_empty() || self.tensor.contains(&array.name));
        Ok(arrays)
    }
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    match &flags.command {
        Command::List { file: path } | Command::Summary { file: path } => {
            for array in flags.select(&open(path)?, path)? {
                let mut line = json!({"name": array.name, "dtype": array.dtype, "shape": array.shape});
                if let Command::Summary { .. } = flags.command {
                    let Summary { extremes, mean, sd, non_finite } =
                        Summary::of(&array).map_err(in_file(path))?;
                    line["min"] = json!(extremes.map(|(least, _)| least.to_json(array.dtype)));
                    line["max"] = json!(extremes.map(|(_, greatest)| greatest.to_json(array.dtype)));
                    line["mean"] = json!(extremes.map(|_| mean));
                    line["sd"] = json!(extremes.map(|_| sd));
                    line["non_finite"] = json!(non_finite);
                }
                emit(&line)?;
            }
        }
        Command::Compare { found, expected, atol, rtol } => {
            compare(flags, found, expected, Tolerance { absolute: *atol, relative: *rtol })?
        }
        Command::Convert { input, output, to, dtype } => {
            let implied =
                || if output == Path::new("-") { Ok(Format::JsonLines) } else { Format::of(output) };
            let format = to
                .map_or_else(implied, Ok)
                .map_err(|fault| Failure::bad_input(format!("{}: {fault}", output.display())))?;
            let file = open(input)?;
            let mut arrays = flags.select(&file, input)?;
            for array in &mut arrays {
                if let Some(dtype) = dtype.filter(|&dtype| dtype != array.dtype) {
                    let cast = array.numbers().and_then(|numbers| {
                        Array::from_numbers(&array.name, dtype, array.shape.clone(), numbers)
                    });
                    *array = cast.map_err(in_file(input))?;
                }
            }
            write_tensors(output, format, &arrays, file.notes())?;
        }
    }
    Ok(Exit::Done)
}

fn compare(
    flags: &Flags,
    found_path: &Path,
    expected_path: &Path,
    tolerance: Tolerance,
) -> Result<(), Failure> {
    let (found_file, expected_file) = (open(found_path)?, open(expected_path)?);
    let (found, expected) =
        (flags.select(&found_file, found_path)?, flags.select(&expected_file, expected_path)?);
    // A .npy or CSV file has no name of its own for its tensor.
    let named = |arrays: &'_ [Array<'_>], name: &str| arrays.iter().position(|array| array.name == name);
    let pairs: Vec<(Option<usize>, Option<usize>)> = match (found.len(), expected.len()) {
        (1, 1)
            if [&found[0], &expected[0]]
                .iter()
                .any(|array| array.name == muster_formats::tensor::LONE_NAME) =>
        {
            vec![(Some(0), Some(0))]
        }
        _ => (expected.iter().enumerate().map(|(index, array)| (named(&found, &array.name), Some(index))))
            .chain(
                (0..found.len())
                    .filter(|&index| named(&expected, &found[index].name).is_none())
                    .map(|index| (Some(index), None)),
            )
            .collect(),
    };
    let mut lines = Vec::new();
    for (found, expected) in
        pairs.iter().map(|(one, other)| (one.map(|index| &found[index]), other.map(|index| &expected[index])))
    {
        let name = expected.or(found).map(|array| &array.name);
        lines.push(match found.zip(expected).filter(|(found, expected)| found.shape == expected.shape) {
            Some((found, expected)) => {
                let Difference { differing, first, largest } = Difference::between(found, expected, tolerance).map_err(in_file(found_path))?;
                json!({"name": name, "equal": differing == 0, "differing": differing, "first": first, "max_difference": largest})
            }
            None => json!({"name": name, "equal": false, "found": found.map(Array::description), "expected": expected.map(Array::description)}),
        });
    }
    // A reader that leaves early must not turn a difference into exit 0.
    let printed = lines.iter().try_for_each(emit);
    match lines.iter().filter(|line| line["equal"] == false).count() {
        0 => printed,
        count => Err(Failure::failed(format!("{count} of {} tensors differ", lines.len()))),
    }
}
