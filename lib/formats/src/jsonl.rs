//! JSON lines: one object per line, the language that the tools speak in pipes.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;
use serde_json::{Map, Value};

/// The longest line that is read, in bytes.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// One line's fields, in their order.
pub type Object = Map<String, Value>;

/// The fields of a struct, a map or a `json!({…})`. Anything else has none.
pub fn object(value: impl Serialize) -> Object {
    if let Ok(Value::Object(fields)) = serde_json::to_value(value) { fields } else { Object::new() }
}

/// Why a line could not be read. Lines and columns count from 1.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("line {line}, column {column}: {reason}; give one JSON object per line")]
    Syntax { line: u64, column: usize, reason: String },
    #[error("line {line} is not a JSON object; give one {{…}} per line")]
    NotAnObject { line: u64 },
    #[error("line {line} is longer than the limit of {} MiB; give one JSON object per line", MAX_LINE_BYTES >> 20)]
    TooLong { line: u64 },
    #[error("cannot read: {0}")]
    Io(#[from] io::Error),
}

/// Yields each object with its line number. A BOM, CRLF and blank lines are passed over.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    line: u64,
    buffer: Vec<u8>,
    limit: u64,
}

impl<R: BufRead> Reader<R> {
    /// Reads from the start of `input`.
    pub fn new(input: R) -> Self {
        Self { input, line: 0, buffer: Vec::new(), limit: MAX_LINE_BYTES as u64 }
    }

    /// For input that is in memory already, and whose lines may be whole tensors.
    pub fn unlimited(input: R) -> Self {
        Self { limit: u64::MAX - 1, ..Self::new(input) }
    }

    fn next_object(&mut self) -> Result<Option<(u64, Object)>, Error> {
        loop {
            self.buffer.clear();
            self.line += 1;
            let line = self.line;
            match (&mut self.input).take(self.limit + 1).read_until(b'\n', &mut self.buffer)? {
                0 => return Ok(None),
                length if length as u64 > self.limit => return Err(Error::TooLong { line }),
                _ => {}
            }
            let text = crate::text::decode(self.buffer.trim_ascii_end());
            if text.is_empty() {
                continue;
            }
            return match serde_json::from_str(&text) {
                Ok(Value::Object(object)) => Ok(Some((line, object))),
                Ok(_) => Err(Error::NotAnObject { line }),
                Err(error) => Err(Error::Syntax { line, column: error.column(), reason: reason(&error) }),
            };
        }
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<(u64, Object), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_object().transpose()
    }
}

/// A parser's complaint without its position, for messages that state the place themselves.
pub fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(reason, _)| reason).to_owned()
}

/// Writes one line in one call and flushes it, so that a reader never waits on half a line.
pub fn write_line(mut output: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    output.write_all(&line)?;
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn passes_over_a_bom_crlf_and_blank_lines() {
        let lines: Vec<_> = Reader::new("\u{feff}{\"a\":1}\r\n\r\n{\"a\":2}".as_bytes())
            .map(|line| line.map(|(number, object)| (number, object["a"].clone())).unwrap())
            .collect();
        assert_eq!(lines, [(1, json!(1)), (3, json!(2))]);
    }

    #[test]
    fn names_the_place_of_a_fault() {
        let error = Reader::new("{}\n{\"a\":}\n".as_bytes()).find_map(Result::err).unwrap();
        assert_eq!(error.to_string(), "line 2, column 6: expected value; give one JSON object per line");
    }

    #[test]
    fn refuses_an_endless_line() {
        let error = Reader::new(io::BufReader::new(io::repeat(b'x'))).next().unwrap().unwrap_err();
        assert!(matches!(error, Error::TooLong { line: 1 }));
    }

    #[test]
    fn floats_round_trip_exactly() {
        let value = 0.1 + 0.2;
        let mut bytes = Vec::new();
        write_line(&mut bytes, &json!({ "x": value })).unwrap();
        let (_, object) = Reader::new(&bytes[..]).next().unwrap().unwrap();
        assert_eq!(object["x"].as_f64(), Some(value));
    }
}
