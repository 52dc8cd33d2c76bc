//! Tensors as text: a JSON line for each, or one matrix as CSV.

use std::io::{self, BufRead, Write};

use muster_formats::{jsonl, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Array, Dtype, Error, Number};

/// The most columns that a reader of tables takes.
pub const MAX_COLUMNS: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    data: Vec<Value>,
}

/// The fewest digits that read back as the same value of `dtype`.
fn shortest(number: Number, dtype: Dtype) -> Number {
    let Number::Float(float) = number else { return number };
    let short = (float as f32).to_string().parse::<f64>().ok();
    Number::Float(short.filter(|&short| dtype != Dtype::F64 && short as f32 == float as f32).unwrap_or(float))
}

impl Number {
    /// A value of `dtype` as JSON, which has only text for `NaN`, `inf` and `-inf`.
    pub fn to_json(self, dtype: Dtype) -> Value {
        match shortest(self, dtype) {
            Self::Integer(integer) => {
                serde_json::Number::from_i128(integer).map_or_else(|| json!(integer as f64), Value::Number)
            }
            Self::Float(float) if float.is_finite() => json!(float),
            Self::Float(float) => json!(float.to_string()),
        }
    }

    /// A JSON number, exactly.
    pub fn from_json(value: &Value) -> Option<Self> {
        let number = value.as_number()?;
        number.as_i128().map(Self::Integer).or_else(|| number.as_f64().map(Self::Float))
    }
}

pub fn read(file: &[u8]) -> Result<Vec<Array<'static>>, Error> {
    let mut input = text::unwrap(file).or(Err(Error::NotTensors))?;
    let read_line = |numbered: Result<_, jsonl::Error>| {
        let (line, fields) = numbered?;
        read_json(fields).map_err(|error| Error::InLine { line, error: error.into() })
    };
    match text::without_mark(input.fill_buf()?).trim_ascii_start().first() {
        None => Err(Error::Empty),
        Some(b'{') => jsonl::Reader::unlimited(input).map(read_line).collect(),
        Some(_) => Err(Error::NotTensors),
    }
}

fn read_json(fields: jsonl::Object) -> Result<Array<'static>, Error> {
    let line: Line = serde_json::from_value(fields.into()).map_err(Error::Fields)?;
    let number = |value: &Value| {
        let spelt =
            || value.as_str()?.parse::<f64>().ok().filter(|float| !float.is_finite()).map(Number::Float);
        let flag = || value.as_bool().map(|flag| Number::Integer(flag.into()));
        Number::from_json(value)
            .or_else(spelt)
            .or_else(flag)
            .ok_or_else(|| Error::NotANumber(value.to_string()))
    };
    let numbers: Vec<Number> = line.data.iter().map(number).collect::<Result<_, _>>()?;
    Array::from_numbers(&line.name, line.dtype, line.shape, numbers.into_iter())
}

pub fn write_json(array: &Array<'_>, output: &mut impl Write) -> Result<(), Error> {
    let numbers = array.numbers()?;
    let write = || -> io::Result<()> {
        let Array { name, dtype, shape, .. } = array;
        write!(output, r#"{{"name":{},"dtype":"{dtype}","shape":{},"data":["#, json!(name), json!(shape))?;
        for (index, number) in numbers.enumerate() {
            write!(output, "{}{}", if index == 0 { "" } else { "," }, number.to_json(array.dtype))?;
        }
        writeln!(output, "]}}")
    };
    write().map_err(Error::Write)
}

/// A row for each step along the first axis, under the names that boosting gives a tensor's columns.
pub fn write_csv(array: &Array<'_>, output: &mut impl Write) -> Result<(), Error> {
    let width = match array.shape[..] {
        [] | [_] => 1,
        [_, width @ 1..=MAX_COLUMNS] => width,
        _ => return Err(Error::NoMatrix(array.description())),
    };
    let numbers = array.numbers()?;
    let write = || -> io::Result<()> {
        writeln!(output, "{}", (0..width).map(|column| format!("x{column}")).collect::<Vec<_>>().join(","))?;
        for (count, number) in (1..).zip(numbers) {
            let end = if count % width == 0 { '\n' } else { ',' };
            write!(output, "{}{end}", shortest(number, array.dtype))?;
        }
        Ok(())
    };
    write().map_err(Error::Write)
}
