//! `allreduce`: combines the ranks' tensor files, or their JSON lines.

mod lines;
mod tensors;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_cli::destination::spare_inputs;
use muster_cli::exit::{Exit, Failure};
use muster_collective::{Collective, Operation};
use muster_formats::shards::Shards;
use muster_job::Job;
use muster_tensor::TensorFile;

/// Combines the ranks' tensor files value by value, or their JSON lines field by field
///
/// Each rank's Nth line makes the Nth line of output. Integers are reduced exactly and keep their type.
#[derive(Parser)]
#[command(name = "allreduce", version)]
#[command(
    after_help = "Example:\n  mpirun -n 4 allreduce --op sum --input 'grad.{rank}.safetensors' --output sum.safetensors"
)]
struct Flags {
    /// How the ranks' values become one
    #[arg(long, default_value = "sum", value_parser = operation())]
    op: Operation,

    /// This rank's safetensors, .npy, .npz or JSON lines; {rank} is its number, and - standard input
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,

    /// Where rank 0 writes the result, or with {rank} every rank. Tensors need one: its extension is their format
    #[arg(long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// In JSON lines, this field names each rank's tensor file. The files are reduced, and the field then names the result
    #[arg(long, value_name = "FIELD", requires = "tensor_output")]
    tensor_field: Option<String>,

    /// Where rank 0 writes that result, or with {rank} every rank, before the line is printed; {line} is the line's number
    #[arg(long, value_name = "FILE", requires = "tensor_field")]
    tensor_output: Option<String>,
}

fn operation() -> impl TypedValueParser<Value = Operation> {
    PossibleValuesParser::new(["sum", "mean", "min", "max"]).map(|name| match &*name {
        "sum" => Operation::Sum,
        "mean" => Operation::Mean,
        "min" => Operation::Min,
        _ => Operation::Max,
    })
}

fn main() -> ExitCode {
    muster_job::run(muster_job::Start::Launched, reduce)
}

fn reduce(flags: &Flags, job: &Job) -> Result<Exit, Failure> {
    let collective = job.collective();
    let rank = collective.rank();
    let shards = Shards::of(&flags.input);
    if let Some(shards) = shards
        && let Some(last) = shards.left_over(collective.size())
    {
        let cure = format!("start {} ranks, or remove it", last + 1);
        return Err(Failure::bad_input(format!(
            "{} would be left over; {cure}",
            shards.path(last).display()
        )));
    }
    let input = shards.map_or_else(|| flags.input.clone(), |shards| shards.path(rank));
    let output = own_output(&flags.output, collective);
    let inputs = inputs_of_all(&input, collective);
    output.iter().try_for_each(|output| spare_inputs("--output", output, &inputs))?;

    let kinds = collective.gather(holds_tensors(&input));
    if let Some(other) = kinds.iter().position(|&kind| kind != kinds[0]) {
        let (with, without) = if kinds[0] { (0, other) } else { (other, 0) };
        return Err(Failure::bad_input(format!(
            "rank {with} has a tensor file, but rank {without}'s input is missing or none; give all the same kind"
        )));
    }
    let files = flags.tensor_field.as_deref().zip(flags.tensor_output.as_deref());
    let reduction = lines::Reduction { collective, operation: flags.op, files, inputs };
    if kinds[0] && files.is_some() {
        return Err(Failure::bad_input(
            "--tensor-field is for JSON lines, and --input is a tensor file; leave one out",
        ));
    } else if kinds[0] {
        tensors::reduce(collective, flags.op, &input, &flags.output, output.as_deref())?;
    } else if input == Path::new("-") {
        reduction.run(&format!("rank {rank}'s standard input"), io::stdin(), output.as_deref())?;
    } else {
        let file = File::open(&input)
            .map_err(|error| Failure::bad_input(format!("{}: {error}; check the path", input.display())))?;
        reduction.run(&input.display().to_string(), file, output.as_deref())?;
    }
    Ok(Exit::Done)
}

/// Where this rank writes what is to go to `path`, if it does.
fn own_output(path: &Path, collective: &dyn Collective) -> Option<PathBuf> {
    let rank = collective.rank();
    Shards::of(path).map(|shards| shards.path(rank)).or_else(|| (rank == 0).then(|| path.to_owned()))
}

/// This rank's input and the others' files, any of which may lie where this rank writes.
fn inputs_of_all(own: &Path, collective: &dyn Collective) -> Vec<PathBuf> {
    // Ranks may run in different folders, and each has a standard input of its own.
    let shown = own.canonicalize().ok().filter(|path| own != Path::new("-") && path.is_file());
    let all = collective.gather_about(shown.map(PathBuf::into_os_string), 256);
    all.into_iter().flatten().map(PathBuf::from).chain([own.to_owned()]).collect()
}

/// A pipe cannot be looked into, and is taken for JSON lines.
fn holds_tensors(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(16).read_to_end(&mut head)).is_ok()
        && TensorFile::is_binary(&head)
}
