//! Reduces JSON lines: numbers by field, at any depth. Everything else must be the same on all ranks.

use std::io::Read;
use std::path::{Path, PathBuf};

use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::{Exit, Failure};
use muster_collective::{Collective, Operation};
use muster_formats::{jsonl, text};
use muster_tensor::Number;
use serde_json::Value;

use crate::{inputs_of_all, own_output, tensors};

pub struct Reduction<'a> {
    pub collective: &'a dyn Collective,
    pub operation: Operation,
    /// The field that names a tensor file, and where the reduction of those files goes.
    pub files: Option<(&'a str, &'a str)>,
    /// Where the ranks' lines come from.
    pub inputs: Vec<PathBuf>,
}

impl Reduction<'_> {
    pub fn run(
        &self,
        source: &str,
        input: impl Read + Send + 'static,
        output: Option<&Path>,
    ) -> Result<(), Failure> {
        let mut destination = output.map(Destination::open).transpose()?;
        // Only now, as it waits for the first bytes, and their writer may be waiting for the output to be opened.
        let input = text::unwrap(input).map_err(|error| Failure::bad_input(format!("{source}: {error}")))?;
        let mut lines = jsonl::Reader::new(input);
        for count in 1.. {
            let own =
                lines.next().transpose().map_err(|error| Failure::bad_input(format!("{source}, {error}")))?;
            let all: Vec<Option<Value>> = self.collective.gather(own.map(|(_, fields)| fields.into()));
            let Some(longer) = all.iter().position(Option::is_some) else { break };
            if let Some(ended) = all.iter().position(Option::is_none) {
                let cure = "give each rank as many. mpirun's own standard input reaches only rank 0";
                return Err(Failure::bad_input(format!(
                    "rank {longer} has a line {count}, but rank {ended} has none; {cure}"
                )));
            }
            let reduced = self.reduce_line(count, all.into_iter().flatten().collect(), output)?;
            let Some(open) = &mut destination else { continue };
            match jsonl::write_line(&mut *open, &reduced).map_err(|error| open.failure(error)) {
                // The reader has left, but the tensor files are a product of their own.
                Err(failure) if failure.exit == Exit::Done && self.files.is_some() => destination = None,
                written => written?,
            }
        }
        destination.map_or(Ok(()), Destination::finish)
    }

    /// `all` holds each rank's line, and `lines` is where this rank writes the reduced ones.
    fn reduce_line(&self, count: usize, mut all: Vec<Value>, lines: Option<&Path>) -> Result<Value, Failure> {
        let faulty = |fault: String| Failure::bad_input(format!("line {count}: {fault}"));
        let mut files = None;
        if let Some((field, pattern)) =
            self.files.filter(|(field, _)| all.iter().any(|line| line.get(field).is_some()))
        {
            let result = PathBuf::from(pattern.replace("{line}", &count.to_string()));
            let output = own_output(&result, self.collective);
            let named = Value::from(output.as_ref().unwrap_or(&result).to_string_lossy());
            for (rank, line) in all.iter_mut().enumerate() {
                let Value::String(input) = std::mem::replace(&mut line[field], named.clone()) else {
                    return Err(faulty(format!(
                        "{field:?} names no file on rank {rank}; give it a path on every rank or on none"
                    )));
                };
                if rank == self.collective.rank() {
                    files = Some((PathBuf::from(input), result.clone(), output.clone()));
                }
            }
        }
        // The lines first, so that ranks that are out of step write no file.
        let reduced = combine(self.operation, "", &Vec::from_iter(&all)).map_err(faulty)?;
        if let Some((input, result, output)) = files {
            let read = inputs_of_all(&input, self.collective);
            lines.iter().try_for_each(|lines| spare_inputs("--output", lines, &read))?;
            let spare =
                |output: &PathBuf| spare_inputs("--tensor-output", output, read.iter().chain(&self.inputs));
            output.iter().try_for_each(spare)?;
            tensors::reduce(self.collective, self.operation, &input, &result, output.as_deref())?;
        }
        Ok(reduced)
    }
}

/// `values` holds each rank's value at `path`.
fn combine(operation: Operation, path: &str, values: &[&Value]) -> Result<Value, String> {
    let first = values[0];
    if let Some(numbers) = values.iter().map(|value| Number::from_json(value)).collect::<Option<Vec<_>>>() {
        return of_numbers(operation, &numbers)
            .ok_or_else(|| format!("the sum of {path} is too large for JSON's numbers; scale it down"));
    }
    let is_alike = |other: &&Value| match (first, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len() && one.keys().all(|key| other.contains_key(key))
        }
        (Value::Array(one), Value::Array(other)) => one.len() == other.len(),
        _ => first == *other || (first.is_number() && other.is_number()),
    };
    if let Some(rank) = values.iter().position(|other| !is_alike(other)) {
        let place = if path.is_empty() { "the line" } else { path };
        let [there, here] = [first, values[rank]].map(describe);
        return Err(format!(
            "{place} is {there} on rank 0, but {here} on rank {rank}; only numbers may differ"
        ));
    }
    match first {
        Value::Object(fields) => {
            let field = |key: &String| {
                let parts: Vec<&Value> = values.iter().map(|value| &value[key]).collect();
                Ok((key.clone(), combine(operation, &format!("{path}.{key}"), &parts)?))
            };
            fields.keys().map(field).collect::<Result<_, _>>().map(Value::Object)
        }
        Value::Array(items) => {
            let item = |index: usize| {
                let parts: Vec<&Value> = values.iter().map(|value| &value[index]).collect();
                combine(operation, &format!("{path}[{index}]"), &parts)
            };
            (0..items.len()).map(item).collect()
        }
        same => Ok(same.clone()),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Object(fields) => format!("an object of {:?}", fields.keys().collect::<Vec<_>>()),
        Value::Array(items) => format!("a list of {}", items.len()),
        plain => plain.to_string(),
    }
}

/// Integers give an integer, unless their mean is not whole. `None` on overflow.
fn of_numbers(operation: Operation, numbers: &[Number]) -> Option<Value> {
    let divisor = if operation == Operation::Mean { numbers.len() } else { 1 };
    let integers = numbers
        .iter()
        .map(|number| if let Number::Integer(integer) = number { Some(*integer) } else { None });
    let reduced = match integers.collect::<Option<Vec<i128>>>() {
        Some(integers) => {
            let combined = match operation {
                Operation::Sum | Operation::Mean => integers.into_iter().sum(),
                Operation::Min => integers.into_iter().min()?,
                Operation::Max => integers.into_iter().max()?,
            };
            match combined % divisor as i128 {
                0 => serde_json::Number::from_i128(combined / divisor as i128),
                _ => serde_json::Number::from_f64(combined as f64 / divisor as f64),
            }
        }
        None => {
            let step: fn(f64, f64) -> f64 = match operation {
                Operation::Sum | Operation::Mean => |sum, term| sum + term,
                Operation::Min => f64::min,
                Operation::Max => f64::max,
            };
            serde_json::Number::from_f64(
                numbers.iter().map(|number| number.as_f64()).reduce(step)? / divisor as f64,
            )
        }
    };
    reduced.map(Value::Number)
}
