//! A CSV file as one tensor.

use muster_tensor::{Array, Dtype, LONE_NAME, Number};

use crate::input::Input;
use crate::{Error, Kind, Options, Problem, Request, Source, Table};

/// The table in `bytes` as a matrix of `F64`, in which a missing cell is NaN; or of integers, if it has some that
/// `F64` would round. Errors call it `file`.
pub fn csv_matrix(file: &str, bytes: &[u8]) -> Result<Array<'static>, Error> {
    let in_file = Error::in_file(file);
    let options = Options { keeps_blank_rows: true, ..Options::default() };
    let input = Input::in_memory(bytes.to_vec()).map_err(in_file)?;
    let source = Source::of_input(file, input, &options).map_err(in_file)?;
    let names = source.names();
    if names.iter().all(|name| !name.starts_with(char::is_alphabetic) || name.parse::<f64>().is_ok()) {
        return Err(in_file(Problem::NoHeader));
    }
    // A column without a name is a row index, as pandas writes one.
    let columns = Vec::from_iter((0..names.len()).filter(|&column| !names[column].is_empty()));
    let width = columns.len();
    let share = source.share(0, 1, |own| vec![own])?;
    let read = |kind| share.read(&Vec::from_iter(columns.iter().map(|&column| Request { column, kind })));
    let table = read(Kind::Number)?;
    let mut numbers = by_rows(&table, width, Number::Float);
    let is_large = |number: &Number| number.as_f64().abs() >= (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if numbers.iter().any(is_large) {
        let texts = read(Kind::Verbatim)?;
        let words = by_rows(&texts, width, |word| word as usize).into_iter().enumerate();
        for (number, (index, word)) in numbers.iter_mut().zip(words).filter(|(number, _)| is_large(number)) {
            *number = texts.words(index % width)[word].0.trim().parse().map_or(*number, Number::Integer);
        }
    }
    let array =
        |dtype| Array::from_numbers(LONE_NAME, dtype, vec![table.rows(), width], numbers.iter().copied());
    let is_rounded = |number: &&Number| matches!(number, Number::Integer(own) if *own != *own as f64 as i128);
    let matrix = match numbers.iter().find(is_rounded) {
        None => array(Dtype::F64).map_err(Problem::from),
        Some(rounded) => {
            let integers = array(Dtype::I64).or_else(|_| array(Dtype::U64));
            integers.map_err(|_| Problem::NoCommonType(rounded.to_string()))
        }
    };
    matrix.map_err(in_file)
}

/// The values of the first `width` columns, row by row.
fn by_rows<T>(table: &Table, width: usize, convert: impl Fn(f64) -> T) -> Vec<T> {
    let columns: Vec<Vec<f64>> = (0..width).map(|column| table.values(column)).collect();
    (0..table.rows()).flat_map(|row| columns.iter().map(move |column| column[row])).map(convert).collect()
}
