//! `tensor-cat`: lists, summarises, compares and converts tensor files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use muster::tensors::{in_file, write_tensors};
use muster_cli::destination::spare_inputs;
use muster_cli::exit::{Exit, Failure, finish};
use muster_cli::output::{emit, note};
use muster_formats::spelling;
use muster_tensor::{
    Array, Codec, Contents, Difference, Dtype, Error, Format, LONE_NAME, NonTensor, Summary, TensorFile,
    Tolerance,
};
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

        /// The type of every tensor, such as f32, bf16 or i64. Floats are rounded, and integers never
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
    finish(run(&muster_cli::usage::parse()))
}

fn open(path: &Path) -> Result<TensorFile, Failure> {
    TensorFile::open_or_csv(path, muster_table::csv_matrix).map_err(in_file(path))
}

impl Flags {
    /// All that the file holds, or what `--tensor` names.
    fn select<'a>(&self, file: &'a TensorFile, path: &Path) -> Result<Contents<'a>, Failure> {
        let Contents { mut arrays, mut others } = file.contents().map_err(in_file(path))?;
        let names = || arrays.iter().map(|array| &*array.name).chain(others.iter().map(|other| &*other.name));
        let known: HashSet<&str> = names().collect();
        if let Some(name) = self.tensor.iter().find(|name| !known.contains(name.as_str())) {
            let advice = spelling::advice(name, names());
            return Err(Failure::bad_input(format!("{} has no tensor {name:?}; {advice}", path.display())));
        }
        let wanted: HashSet<&String> = self.tensor.iter().collect();
        arrays.retain(|array| wanted.is_empty() || wanted.contains(&array.name));
        others.retain(|other| wanted.is_empty() || wanted.contains(&other.name));
        Ok(Contents { arrays, others })
    }
}

fn run(flags: &Flags) -> Result<Exit, Failure> {
    match &flags.command {
        Command::List { file: path } | Command::Summary { file: path } => {
            let file = open(path)?;
            let Contents { arrays, others } = flags.select(&file, path)?;
            for array in arrays {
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
            others.iter().try_for_each(|other| {
                emit(&json!({"name": other.name, "dtype": other.code, "shape": other.shape}))
            })?;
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
            spare_inputs("the output", output, [input])?;
            let file = open(input)?;
            let Contents { mut arrays, others } = flags.select(&file, input)?;
            if let Some(NonTensor { name, code, .. }) = others.first() {
                let fault = format!("{}: {name:?} holds {code}, which is no tensor", input.display());
                if arrays.is_empty() || !flags.tensor.is_empty() {
                    return Err(Failure::bad_input(format!("{fault}; pick one of numbers with --tensor")));
                }
                note(format!("{fault}; {} such array(s) are left out", others.len()));
            }
            dtype.map(|dtype| cast(&mut arrays, dtype)).transpose().map_err(in_file(input))?;
            write_tensors(output, format, &arrays, file.notes())?;
        }
    }
    Ok(Exit::Done)
}

/// Where floats go to another type of floats, the integers beside them that it would round keep their own.
fn cast(arrays: &mut [Array<'_>], dtype: Dtype) -> Result<(), Error> {
    let is_float = |dtype| Codec::of(dtype).is_ok_and(|codec| codec.is_float);
    let spares_integers = is_float(dtype) && arrays.iter().any(|array| is_float(array.dtype));
    for array in arrays.iter_mut().filter(|array| array.dtype != dtype) {
        match array.cast(dtype) {
            Err(Error::Value { name, number, .. }) if spares_integers && !is_float(array.dtype) => {
                note(format!("{name:?} stays {}, since {dtype} would round its {number}", array.dtype))
            }
            cast => *array = cast?,
        }
    }
    Ok(())
}

/// Each of the `expected` with its namesake among those `found`, and then those that only were found.
fn paired<'a, T>(
    found: &'a [T],
    expected: &'a [T],
    name: fn(&T) -> &str,
) -> Vec<(Option<&'a T>, Option<&'a T>)> {
    let mut unpaired: HashMap<&str, &T> = found.iter().map(|one| (name(one), one)).collect();
    let mut pairs = Vec::from_iter(expected.iter().map(|other| (unpaired.remove(name(other)), Some(other))));
    pairs.extend(found.iter().filter(|one| unpaired.contains_key(name(one))).map(|one| (Some(one), None)));
    pairs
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
    let pairs = match (&found.arrays[..], &expected.arrays[..]) {
        // A .npy or CSV file has no name of its own for its tensor.
        ([one], [other]) if one.name == LONE_NAME || other.name == LONE_NAME => {
            vec![(Some(one), Some(other))]
        }
        (found, expected) => paired(found, expected, |array| &array.name),
    };
    let mut lines = Vec::new();
    for (found, expected) in pairs {
        let name = expected.or(found).map(|array| &array.name);
        lines.push(match found.zip(expected).filter(|(found, expected)| found.shape == expected.shape) {
            Some((found, expected)) => {
                let Difference { differing, first, largest } = Difference::between(found, expected, tolerance).map_err(in_file(found_path))?;
                json!({"name": name, "equal": differing == 0, "differing": differing, "first": first, "max_difference": largest})
            }
            None => json!({"name": name, "equal": false, "found": found.map(Array::description), "expected": expected.map(Array::description)}),
        });
    }
    // No other format can hold these, so they count only where both files have them.
    let others = paired(&found.others, &expected.others, |other| &other.name).into_iter();
    let others = others.filter_map(|(found, expected)| found.zip(expected));
    lines.extend(others.map(|(found, expected)| json!({"name": expected.name, "equal": found == expected})));
    // A reader that leaves early must not turn a difference into exit 0.
    let printed = lines.iter().try_for_each(emit);
    match lines.iter().filter(|line| line["equal"] == false).count() {
        0 => printed,
        count => Err(Failure::failed(format!("{count} of {} tensors differ", lines.len()))),
    }
}
