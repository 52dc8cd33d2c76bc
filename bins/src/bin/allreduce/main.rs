//! `allreduce`: combines the ranks' tensor files, or their JSON lines.

#[path = "../../job.rs"]
#[expect(dead_code, reason = "it has nothing to save when it is signalled")]
mod job;
mod lines;
mod tensors;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use muster::exit::{Exit, Failure};
use muster_collective::Operation;
use muster_formats::shards::Shards;
use muster_formats::tensor::TensorFile;

use crate::job::Job;

#[derive(Clone, Copy, ValueEnum)]
enum OperationFlag {
    Sum,
    Mean,
    Min,
    Max,
}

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
    #[arg(long, default_value = "sum")]
    op: OperationFlag,

    /// This rank's safetensors, .npy, .npz or JSON lines; {rank} is its number, and - standard input
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,

    /// Where rank 0 writes the result, or with {rank} every rank. Tensors need one: its extension is their format
    #[arg(long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

fn main() -> ExitCode {
    job::run(reduce)
}

fn reduce(flags: &Flags, job: &Job) -> Result<Exit, Failure> {
    let (collective, rank) = (job.collective(), job.collective().rank());
    let operation = match flags.op {
        OperationFlag::Sum => Operation::Sum,
        OperationFlag::Mean => Operation::Mean,
        OperationFlag::Min => Operation::Min,
        OperationFlag::Max => Operation::Max,
    };
    let shards = Shards::of(&flags.input);
    if let Some((shards, extra)) =
        shards.and_then(|shards| Some((shards, shards.left_over(collective.size())?)))
    {
        let (path, ranks) = (shards.path(extra), extra + 1);
        return Err(Failure::bad_input(format!(
            "{} would be left over; start {ranks} ranks, or remove it",
            path.display()
        )));
    }
    let input = shards.map_or_else(|| flags.input.clone(), |shards| shards.path(rank));
    let output = Shards::of(&flags.output)
        .map(|shards| shards.path(rank))
        .or_else(|| job.is_leader().then(|| flags.output.clone()));

    let kinds = collective.gather(holds_tensors(&input));
    if let Some(other) = kinds.iter().position(|&kind| kind != kinds[0]) {
        let (with, without) = if kinds[0] { (0, other) } else { (other, 0) };
        return Err(Failure::bad_input(format!(
            "rank {with} has a tensor file, but rank {without}'s input is missing or none; give all the same kind"
        )));
    }
    if kinds[0] {
        tensors::reduce(collective, operation, &input, &flags.output, output.as_deref())?;
    } else if input == Path::new("-") {
        lines::reduce(
            collective,
            operation,
            &format!("rank {rank}'s standard input"),
            io::stdin().lock(),
            output.as_deref(),
        )?;
    } else {
        let file = File::open(&input)
            .map_err(|error| Failure::bad_input(format!("{}: {error}; check the path", input.display())))?;
        lines::reduce(
            collective,
            operation,
            &input.display().to_string(),
            BufReader::new(file),
            output.as_deref(),
        )?;
    }
    Ok(Exit::Done)
}

/// A pipe cannot be looked into, and is taken for JSON lines.
fn holds_tensors(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(16).read_to_end(&mut head)).is_ok()
        && TensorFile::is_binary(&head)
}
