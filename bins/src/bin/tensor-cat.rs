//! `tensor-cat`: lists, summarises, compares and converts tensor files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use muster::tensors::{contents, in_file, write_tensors};
use muster_cli::destination::spare_inputs;
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, finish, note};
use muster_tensor::{Codec, Contents, Dtype, Error, Format, NonTensor, Summary, TensorFile, Tolerance};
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
    TensorFile::open(path).map_err(in_file(path))
}

impl Flags {
    /// All that the file holds, or what `--tensor` names.
    fn select<'a>(&self, file: &'a TensorFile, path: &Path) -> Result<Contents<'a>, Failure> {
        let mut contents = contents(file, path)?;
        if !self.tensor.is_empty() {
            contents.select(&self.tensor).map_err(in_file(path))?;
        }
        Ok(contents)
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
            let files = [open(found)?, open(expected)?];
            let own = flags.select(&files[0], found)?;
            let tolerance = Tolerance { absolute: *atol, relative: *rtol };
            let lines =
                own.compare(&flags.select(&files[1], expected)?, tolerance).map_err(in_file(found))?;
            // A reader that leaves early must not turn a difference into exit 0.
            let printed = lines.iter().try_for_each(emit);
            match lines.iter().filter(|line| !line.equal).count() {
                0 => printed?,
                count => return Err(Failure::failed(format!("{count} of {} tensors differ", lines.len()))),
            }
        }
        Command::Convert { input, output, to, dtype } => {
            let implied =
                || if output == Path::new("-") { Ok(Format::JsonLines) } else { Format::of(output) };
            let format = to.map_or_else(implied, Ok).map_err(in_file(output))?;
            spare_inputs("the output", output, [input])?;
            let file = open(input)?;
            let mut contents = flags.select(&file, input)?;
            if let Some(NonTensor { name, code, .. }) = contents.others.first() {
                let fault = format!("{}: {name:?} holds {code}, which is no tensor", input.display());
                if contents.arrays.is_empty() || !flags.tensor.is_empty() {
                    return Err(Failure::bad_input(format!("{fault}; pick one of numbers with --tensor")));
                }
                note(format!("{fault}; {} such array(s) are left out", contents.others.len()));
            }
            if let Some(dtype) = *dtype {
                let cast = contents.cast(dtype, |array, number| {
                    note(format!(
                        "{:?} stays {}, since {dtype} would round its {number}",
                        array.name, array.dtype
                    ))
                });
                cast.map_err(in_file(input))?;
            }
            write_tensors(output, format, &contents.arrays, file.notes(), |unfit| match unfit {
                Error::NotOne(_) => " with --tensor",
                Error::NotInNumpy(_) => " with --dtype",
                _ => "",
            })?;
        }
    }
    Ok(Exit::Done)
}
