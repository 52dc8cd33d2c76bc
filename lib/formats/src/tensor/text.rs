//! Tensors as text: a JSON line for each, or one matrix as CSV.

use std::io::{self, Write};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Array, Dtype, Error, Number};
use crate::table::{Kind, MAX_COLUMNS, Options, Request, Source, Table};
use crate::{jsonl, spelling};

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

pub(super) fn read(file: &[u8]) -> Result<Vec<Array<'static>>, Error> {
    match file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start().first() {
        None => Err(Error::Text("the file is empty; write or copy it again".to_owned())),
        Some(b'{') => jsonl::Reader::unlimited(file)
            .map(|line| read_json(line.map_err(|error| Error::Text(error.to_string()))?))
            .collect(),
        Some(_) => read_csv(file).map(|array| vec![array]),
    }
}

fn read_json((position, fields): (u64, jsonl::Object)) -> Result<Array<'static>, Error> {
    let fault = |reason: String| Error::Text(format!("line {position}: {reason}"));
    let line: Line = serde_json::from_value(fields.into()).map_err(|error| {
        fault(format!("{}; give name, dtype, shape and data", spelling::excerpt(&error.to_string())))
    })?;
    let number = |value: &Value| {
        let spelt =
            || value.as_str()?.parse::<f64>().ok().filter(|float| !float.is_finite()).map(Number::Float);
        let found = Number::from_json(value)
            .or_else(spelt)
            .or_else(|| value.as_bool().map(|flag| Number::Integer(flag.into())));
        found.ok_or_else(|| {
            fault(format!(
                "{} is no number; give \"data\" as one flat list",
                spelling::excerpt(&value.to_string())
            ))
        })
    };
    let numbers: Vec<Number> = line.data.iter().map(number).collect::<Result<_, _>>()?;
    Array::from_numbers(&line.name, line.dtype, line.shape, numbers.into_iter())
        .map_err(|error| fault(error.to_string()))
}

/// A matrix of `F64`, in which a missing cell is NaN; or of integers, if it has some that `F64` would round.
fn read_csv(file: &[u8]) -> Result<Array<'static>, Error> {
    let placed = |error: crate::table::Error| {
        Error::Text(
            error
                .line
                .map_or_else(|| error.problem.to_string(), |line| format!("line {line}: {}", error.problem)),
        )
    };
    // The reader of tables opens paths, and this may have come from a pipe.
    let mut copy = tempfile::NamedTempFile::new()?;
    copy.write_all(file)?;
    let source = Source::open(copy.path(), &Options { keeps_blank_rows: true, ..Options::default() })
        .map_err(placed)?;
    if source.names().iter().all(|name| !name.starts_with(char::is_alphabetic) || name.parse::<f64>().is_ok())
    {
        return Err(Error::Text(
            "line 1 looks like values and not like names; put a header such as x0,x1 above it".to_owned(),
        ));
    }
    // A column without a name is a row index, as pandas writes one.
    let columns = (0..source.names().len()).filter(|&column| !source.names()[column].is_empty());
    let requests = |kind| columns.clone().map(move |column| Request { column, kind });
    let requests = [Kind::Number, Kind::Verbatim].map(|kind| Vec::from_iter(requests(kind)));
    let (share, width) = (source.share(0, 1, |own| vec![own]).map_err(placed)?, requests[0].len());
    let table = share.read(&requests[0]).map_err(placed)?;
    let (shape, mut numbers) = (vec![table.rows(), width], by_rows(&table, width, Number::Float));
    let is_large = |number: &Number| number.as_f64().abs() >= (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if numbers.iter().any(is_large) {
        let texts = share.read(&requests[1]).map_err(placed)?;
        let words = by_rows(&texts, width, |word| word as usize).into_iter().enumerate();
        for (number, (index, word)) in numbers.iter_mut().zip(words).filter(|(number, _)| is_large(number)) {
            *number = texts.words(index % width)[word].0.trim().parse().map_or(*number, Number::Integer);
        }
    }
    let array = |dtype| Array::from_numbers("", dtype, shape.clone(), numbers.iter().copied());
    let is_rounded = |number: &&Number| matches!(number, Number::Integer(own) if *own != *own as f64 as i128);
    match numbers.iter().find(is_rounded) {
        None => array(Dtype::F64),
        Some(number) => array(Dtype::I64).or_else(|_| array(Dtype::U64)).map_err(|_| {
            Error::Text(format!(
                "no type holds both {number} and the other cells; give it a file of integers"
            ))
        }),
    }
}

/// The values of the first `width` columns, row by row.
fn by_rows<T>(table: &Table, width: usize, convert: impl Fn(f64) -> T) -> Vec<T> {
    let columns: Vec<Vec<f64>> = (0..width).map(|column| table.values(column)).collect();
    (0..table.rows()).flat_map(|row| columns.iter().map(move |column| column[row])).map(convert).collect()
}

pub(super) fn write_json(array: &Array<'_>, output: &mut impl Write) -> Result<(), Error> {
    let numbers = array.numbers()?;
    let write = || -> io::Result<()> {
        write!(
            output,
            r#"{{"name":{},"dtype":"{}","shape":{},"data":["#,
            json!(array.name),
            array.dtype,
            json!(array.shape)
        )?;
        for (index, number) in numbers.enumerate() {
            write!(output, "{}{}", if index == 0 { "" } else { "," }, number.to_json(array.dtype))?;
        }
        writeln!(output, "]}}")
    };
    write().map_err(Error::Write)
}

/// A row for each step along the first axis, under the names that boosting gives a tensor's columns.
pub(super) fn write_csv(array: &Array<'_>, output: &mut impl Write) -> Result<(), Error> {
    let width = match array.shape[..] {
        [] | [_] => 1,
        [_, width @ 1..=MAX_COLUMNS] => width,
        _ => return Err(Error::NoMatrix(array.description())),
    };
    let numbers = array.numbers()?;
    let write = || -> io::Result<()> {
        writeln!(output, "{}", (0..width).map(|column| format!("x{column}")).collect::<Vec<_>>().join(","))?;
        for (count, number) in (1..).zip(numbers) {
            write!(
                output,
                "{}{}",
                shortest(number, array.dtype),
                if count % width == 0 { "\n" } else { "," }
            )?;
        }
        Ok(())
    };
    write().map_err(Error::Write)
}
