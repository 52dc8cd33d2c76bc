//! Reduces JSON lines: numbers by field, at any depth. Everything else must be the same on all ranks.

use std::io::BufRead;
use std::path::Path;

use muster::destination::Destination;
use muster::exit::Failure;
use muster_collective::{Collective, Operation};
use muster_formats::jsonl;
use muster_formats::tensor::Number;
use serde_json::Value;

pub fn reduce(
    collective: &dyn Collective,
    operation: Operation,
    source: &str,
    input: impl BufRead,
    output: Option<&Path>,
) -> Result<(), Failure> {
    let mut destination = output.map(Destination::open).transpose()?;
    let mut lines = jsonl::Reader::new(input);
    for count in 1.. {
        let own =
            lines.next().transpose().map_err(|error| Failure::bad_input(format!("{source}, {error}")))?;
        let all: Vec<Option<Value>> = collective.gather(own.map(|(_, fields)| fields.into()));
        let Some(longer) = all.iter().position(Option::is_some) else { break };
        if let Some(ended) = all.iter().position(Option::is_none) {
            let cure = "give each rank as many. mpirun's own standard input reaches only rank 0";
            return Err(Failure::bad_input(format!(
                "rank {longer} has a line {count}, but rank {ended} has none; {cure}"
            )));
        }
        let reduced = combine(operation, "", &all.iter().flatten().collect::<Vec<_>>());
        let reduced = reduced.map_err(|fault| Failure::bad_input(format!("line {count}: {fault}")))?;
        if let Some(destination) = &mut destination {
            jsonl::write_line(&mut *destination, &reduced).map_err(|error| destination.failure(error))?;
        }
    }
    destination.map_or(Ok(()), Destination::finish)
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
        Value::Array(items) => (0..items.len())
            .map(|index| {
                combine(
                    operation,
                    &format!("{path}[{index}]"),
                    &values.iter().map(|value| &value[index]).collect::<Vec<_>>(),
                )
            })
            .collect(),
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
