//! JSON lines as a table: a row for each object, and a column for each field.
//!
//! Only the object's own punctuation is read here. That leaves each value as the text that was written, so a
//! number reads as it does in CSV and is copied digit for digit, and Python's bare `NaN` is a missing cell.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::de::IgnoredAny;

use super::batch::Batch;
use super::cell::{self, Notation};
use super::dialect::Dialect;
use super::error::Fault;
use super::{Problem, Request};
use crate::jsonl;

/// Whether text is meant as JSON lines. If a comment comes first, it is better refused than read as a header.
pub fn start(text: &[u8]) -> bool {
    let is_object = |line: &[u8]| opens_object(line) && Line(line).object(|_, _| {}).is_some();
    opens_object(text) || lines(text).nth(1).is_some_and(|(_, line)| is_object(line))
}

/// Whether text starts like one array of objects.
pub fn start_in_array(text: &[u8]) -> bool {
    text.trim_ascii_start().strip_prefix(b"[").is_some_and(opens_object)
}

fn opens_object(text: &[u8]) -> bool {
    let mut text = Line(text);
    text.mark(b'{').is_some() && matches!(text.0.first(), Some(b'"' | b'}'))
}

/// The names of the fields in the order in which they first appear, up to the first fault.
pub fn names(text: &[u8]) -> (Vec<String>, Option<Fault>) {
    let (mut names, mut known) = (Vec::<String>::new(), HashSet::new());
    for (offset, line) in lines(text) {
        let mut position = 0;
        let learnt = fields(line, |name, _| {
            if names.get(position).is_none_or(|usual| *usual.as_bytes() != *name)
                && known.insert(name.clone())
            {
                names.push(cell::decode(&name).into_owned());
            }
            position += 1;
        });
        if let Err(problem) = learnt {
            return (names, Some(Fault { offset, problem }));
        }
    }
    (names, None)
}

/// Adds the rows of `text` to `batch`.
pub fn read(text: &[u8], dialect: &Dialect, requests: &[Request], batch: &mut Batch) -> Result<(), Fault> {
    let names = &dialect.names;
    let columns: HashMap<&[u8], usize> = names.iter().map(String::as_bytes).zip(0..).collect();
    let mut row = vec![Value::default(); names.len()];
    for (offset, line) in lines(text) {
        row.fill(Value::default());
        let mut next = 0;
        let place = |name: Cow<[u8]>, value| {
            // Fields mostly keep their order from line to line.
            let usual = names.get(next).is_some_and(|usual| *usual.as_bytes() == *name).then_some(next);
            if let Some(column) = usual.or_else(|| columns.get(&*name).copied()) {
                (row[column], next) = (value, column + 1);
            }
        };
        fields(line, place).map_err(|problem| Fault { offset, problem })?;
        for (request, column) in requests.iter().zip(&mut batch.columns) {
            let Value { text, is_string } = &row[request.column];
            column
                .push(text, request.kind, if *is_string { dialect.notation } else { Notation::TYPED })
                .map_err(|refusal| Fault { offset, problem: refusal.of(&names[request.column], text) })?;
        }
        batch.rows += 1;
    }
    Ok(())
}

/// The lines that are not blank, each with its offset.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text).chain([text.len()]).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        Some((start, text[start..end].trim_ascii())).filter(|(_, line)| !line.is_empty())
    })
}

/// A field's value. That of `null` is empty, and that of a list or an object is its JSON.
#[derive(Clone, Default)]
struct Value<'a> {
    text: Cow<'a, [u8]>,
    is_string: bool,
}

fn fields<'a>(line: &'a [u8], visit: impl FnMut(Cow<'a, [u8]>, Value<'a>)) -> Result<(), Problem> {
    Line(line).object(visit).ok_or_else(|| {
        Problem::NotAnObject(match serde_json::from_slice::<jsonl::Object>(line) {
            Err(error) if !error.is_data() => {
                format!("{} at column {}", jsonl::reason(&error), error.column())
            }
            _ => "this is not an object".to_owned(),
        })
    })
}

/// The part of a line that has not been read yet.
struct Line<'a>(&'a [u8]);

impl<'a> Line<'a> {
    fn object(&mut self, mut visit: impl FnMut(Cow<'a, [u8]>, Value<'a>)) -> Option<()> {
        self.mark(b'{')?;
        let mut is_first = true;
        while self.mark(b'}').is_none() {
            if !std::mem::take(&mut is_first) {
                self.mark(b',')?;
            }
            let name = self.string()?;
            self.mark(b':')?;
            visit(name, self.value()?);
        }
        self.0.is_empty().then_some(())
    }

    /// Takes `mark` and the space around it.
    fn mark(&mut self, mark: u8) -> Option<()> {
        self.0 = self.0.trim_ascii_start().strip_prefix(&[mark])?.trim_ascii_start();
        Some(())
    }

    fn value(&mut self) -> Option<Value<'a>> {
        let text = match self.0.first()? {
            b'"' => return Some(Value { text: self.string()?, is_string: true }),
            b'[' | b'{' => self.parsed::<IgnoredAny>()?.1,
            _ => {
                let length = self.0.iter().position(|&byte| matches!(byte, b',' | b'}' | ..=b' '))?;
                match self.0.split_off(..length)? {
                    b"null" => &[],
                    text @ ([b'-' | b'0'..=b'9', ..] | b"true" | b"false" | b"NaN" | b"Infinity") => text,
                    _ => return None,
                }
            }
        };
        Some(Value { text: text.into(), is_string: false })
    }

    fn string(&mut self) -> Option<Cow<'a, [u8]>> {
        let inside = self.0.strip_prefix(b"\"")?;
        let end = inside.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        if inside[end] == b'\\' {
            return Some(self.parsed::<String>()?.0.into_bytes().into());
        }
        self.0 = &inside[end + 1..];
        Some(inside[..end].into())
    }

    /// Takes any one value, and gives it with its text.
    fn parsed<T: serde::Deserialize<'a>>(&mut self) -> Option<(T, &'a [u8])> {
        let mut values = serde_json::Deserializer::from_slice(self.0).into_iter();
        Some((values.next()?.ok()?, self.0.split_off(..values.byte_offset())?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    fn texts(line: &str) -> Option<Vec<(String, String)>> {
        let (mut found, text) = (Vec::new(), |bytes: &[u8]| cell::decode(bytes).into_owned());
        fields(line.as_bytes(), |name, value| found.push((text(&name), text(&value.text)))).ok()?;
        Some(found)
    }

    #[test]
    fn refuses_what_is_no_object() {
        for line in
            ["[1]", "{\"a\":1", "{\"a\":1,}", "{\"a\":1} 2", "{a:1}", "{\"a\":b}", "{\"a\":1 \"b\":2}"]
        {
            assert_eq!(texts(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reads_what_a_json_library_writes(name in "[a\"\\\\,:{}é\n]{0,5}", word: String, number: i64) {
            let nested = json!([word, {"b": number}]);
            let line = json!({&name: word, "n": number, "none": null, "nested": nested}).to_string();
            let expected = [(&*name, word), ("n", number.to_string()), ("none", String::new()), ("nested", nested.to_string())];
            prop_assert_eq!(texts(&line), Some(expected.map(|(name, text)| (name.to_owned(), text)).to_vec()));
            for cut in (0..line.len()).filter_map(|length| line.get(..length)) {
                prop_assert_eq!(texts(cut), None);
            }
        }
    }
}
