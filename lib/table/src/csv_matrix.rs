//! A CSV file as one tensor.

use std::io::Write;

use muster_tensor::{Array, Dtype, Error, Number};

use crate::{Kind, Options, Request, Source, Table};

/// A matrix of `F64`, in which a missing cell is NaN; or of integers, if it has some that `F64` would round.
pub fn csv_matrix(file: &[u8]) -> Result<Array<'static>, Error> {
    let placed = |error: crate::Error| {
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
