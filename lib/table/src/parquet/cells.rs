//! Parquet's typed values as cells. Each is read as the text that CSV would hold, so both give one table.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::pages::damaged;
use crate::cell::Notation;
use crate::column::Column;
use crate::limits::MAX_RECORD_BYTES;
use crate::{Kind, Problem};

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// The most digits after a decimal's point.
const MAX_SCALE: i32 = 38;

/// What a column's integers or bytes stand for. Units of time are in nanoseconds.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: usize },
    Date,
    Time { unit: i128 },
    Timestamp { unit: i128, is_utc: bool },
    Half,
    Uuid,
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Result<Self, &'static str> {
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        // Old writers give only the converted type.
        Ok(match (column.logical_type_ref(), column.converted_type()) {
            _ if column.max_rep_level() > 0 => return Err("lists"),
            (Some(LogicalType::Timestamp(kind)), _) => {
                Self::Timestamp { unit: nanoseconds(&kind.unit), is_utc: kind.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(kind)), _) => Self::Time { unit: nanoseconds(&kind.unit) },
            (Some(LogicalType::Float16), _) => Self::Half,
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Timestamp { unit: 1_000_000, is_utc: true },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Timestamp { unit: 1_000, is_utc: true },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            (_, ConvertedType::DECIMAL) if column.type_precision().max(column.type_scale()) > MAX_SCALE => {
                return Err("decimals of more than 38 digits");
            }
            (_, ConvertedType::DECIMAL) => Self::Decimal { scale: column.type_scale().max(0) as usize },
            (_, ConvertedType::INTERVAL) => return Err("intervals"),
            _ => Self::Plain,
        })
    }

    fn of_integer(self, signed: i64, unsigned: u64) -> Value<'static> {
        Value::Integer(if self == Self::Unsigned { unsigned.into() } else { signed.into() }, self)
    }

    fn of_bytes(self, bytes: &[u8]) -> Value<'_> {
        let big_endian =
            |start: i128| bytes.iter().fold(start, |number, &byte| number << 8 | i128::from(byte));
        match (self, bytes) {
            (Self::Decimal { .. }, [first, ..]) => Value::Integer(big_endian(-i128::from(first >> 7)), self),
            (Self::Uuid, _) => Value::Integer(big_endian(0), self),
            (Self::Half, &[low, high]) => Value::Single(half::f16::from_le_bytes([low, high]).to_f32()),
            _ => Value::Text(bytes),
        }
    }

    fn write(self, integer: i128, text: &mut Vec<u8>) -> std::io::Result<()> {
        let unit = match self {
            Self::Date => Some(DAY),
            Self::Time { unit } | Self::Timestamp { unit, .. } => Some(unit),
            _ => None,
        };
        let moment = unit.and_then(|unit| {
            let nanoseconds = integer * unit;
            let seconds = nanoseconds.div_euclid(SECOND).try_into().ok()?;
            Some(
                Offset::UTC.to_datetime(Timestamp::new(seconds, nanoseconds.rem_euclid(SECOND) as i32).ok()?),
            )
        });
        match (self, moment) {
            (Self::Date, Some(moment)) => write!(text, "{}", moment.date()),
            (Self::Time { .. }, Some(moment)) => write!(text, "{}", moment.time()),
            (Self::Timestamp { is_utc, .. }, Some(moment)) => {
                write!(text, "{} {}{}", moment.date(), moment.time(), if is_utc { "+00:00" } else { "" })
            }
            // The last day of the calendar, which databases write for "never", lies beyond all instants.
            (Self::Date | Self::Timestamp { .. }, None) if integer > 0 => write!(text, "9999-12-31"),
            (Self::Decimal { scale: scale @ 1.. }, _) => {
                let (size, one) = (integer.unsigned_abs(), 10u128.pow(scale as u32));
                write!(text, "{}{}.{:0scale$}", if integer < 0 { "-" } else { "" }, size / one, size % one)
            }
            (Self::Uuid, _) => {
                let hex = format!("{integer:032x}");
                write!(text, "{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-"))
            }
            _ => write!(text, "{integer}"),
        }
    }
}

enum Value<'a> {
    Null,
    Text(&'a [u8]),
    Double(f64),
    Single(f32),
    Integer(i128, Meaning),
}

/// One column of one row group.
pub struct Cells {
    reader: ColumnReader,
    meaning: Meaning,
    /// The definition level of a value that is not null.
    defined: i16,
    /// The rows to pass over before the first that is read.
    skipped: usize,
}

impl Cells {
    pub fn new(
        column: ColumnDescPtr,
        pages: Box<dyn PageReader>,
        skipped: usize,
        name: &str,
    ) -> Result<Self, Problem> {
        let meaning = Meaning::of(&column)
            .map_err(|contents| Problem::NotCells { column: name.to_owned(), contents })?;
        Ok(Self {
            meaning,
            defined: column.max_def_level(),
            skipped,
            reader: get_column_reader(column, pages),
        })
    }

    /// Gives the next `rows` cells to `sink`.
    pub fn read(&mut self, rows: usize, sink: &mut Sink) -> Result<(), Problem> {
        let meaning = self.meaning;
        let run = Run { rows, skipped: std::mem::take(&mut self.skipped), defined: self.defined, sink };
        match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => {
                run.read(reader, |&flag| Value::Text(if flag { b"true" } else { b"false" }))
            }
            ColumnReader::Int32ColumnReader(reader) => {
                run.read(reader, |&integer| meaning.of_integer(integer.into(), (integer as u32).into()))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                run.read(reader, |&integer| meaning.of_integer(integer, integer as u64))
            }
            ColumnReader::Int96ColumnReader(reader) => run.read(reader, |stamp| {
                let nanoseconds = i128::from(stamp.to_micros()) * 1_000
                    + i128::from((u64::from(stamp.data()[1]) << 32 | u64::from(stamp.data()[0])) % 1_000);
                Value::Integer(nanoseconds, Meaning::Timestamp { unit: 1, is_utc: false })
            }),
            ColumnReader::FloatColumnReader(reader) => run.read(reader, |&number| Value::Single(number)),
            ColumnReader::DoubleColumnReader(reader) => run.read(reader, |&number| Value::Double(number)),
            ColumnReader::ByteArrayColumnReader(reader) => {
                run.read(reader, |bytes| meaning.of_bytes(bytes.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                run.read(reader, |bytes| meaning.of_bytes(bytes.data()))
            }
        }
    }
}

struct Run<'a, 'b> {
    rows: usize,
    skipped: usize,
    defined: i16,
    sink: &'a mut Sink<'b>,
}

impl Run<'_, '_> {
    fn read<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        value_of: impl Fn(&T::T) -> Value,
    ) -> Result<(), Problem> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        if reader.skip_records(self.skipped)? < self.skipped
            || reader.read_records(self.rows, Some(&mut levels), None, &mut values)?.0 < self.rows
        {
            return Err(damaged("a column is shorter than its row group"));
        }
        // A column without nulls has no levels.
        levels.resize(self.rows, self.defined);
        let mut values = values.iter();
        let mut text = Vec::new();
        levels.into_iter().try_for_each(|level| {
            let value = if level == self.defined { values.next() } else { None };
            self.sink.push(value.map_or(Value::Null, &value_of), &mut text)
        })
    }
}

/// The column that cells go to, and how they are read.
pub struct Sink<'a> {
    pub column: Column,
    pub name: &'a str,
    pub first_row: usize,
    pub kind: Kind,
    pub notation: Notation,
}

impl Sink<'_> {
    #[cold]
    fn placed(&self, problem: Problem) -> Problem {
        problem.in_row(self.first_row + self.column.values.len())
    }

    /// `buffer` is room for the value's text.
    #[inline(always)]
    fn push(&mut self, value: Value, buffer: &mut Vec<u8>) -> Result<(), Problem> {
        let mut digits = zmij::Buffer::new();
        let text = match value {
            Value::Null => &[],
            Value::Text(text) if text.len() > MAX_RECORD_BYTES => {
                return Err(self.placed(Problem::LongRecord));
            }
            Value::Text(text) => {
                let pushed = self.column.push_string(text, self.kind, self.notation);
                return pushed.map_err(|refusal| self.placed(refusal.of(self.name, text)));
            }
            Value::Double(number) if self.column.push_number(number, self.kind) => return Ok(()),
            Value::Integer(integer, Meaning::Plain)
                if self.column.push_number(integer as i64 as f64, self.kind) =>
            {
                return Ok(());
            }
            Value::Double(number) => digits.format(number).as_bytes(),
            // Widened as it is, 0.7 would fall below a threshold that was learnt from the text "0.7".
            Value::Single(number) => digits.format(number).as_bytes(),
            Value::Integer(integer, meaning) => {
                buffer.clear();
                meaning.write(integer, buffer).expect("writing to memory cannot fail");
                &buffer[..]
            }
        };
        let pushed = self.column.push(text, self.kind, Notation::TYPED);
        pushed.map_err(|refusal| self.placed(refusal.of(self.name, text)))
    }
}
