//! JSON lines as a table: a row for each object, and a column for each field.
//!
//! Only the object's own punctuation is read here. That leaves each value as the text that was written, so a
//! number reads as it does in CSV and is copied digit for digit, and Python's bare `NaN` is a missing cell.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use muster_formats::jsonl;
use muster_formats::spelling::folded_name;
use muster_formats::text::decode_cell;
use serde::de::IgnoredAny;

use crate::error::Fault;
use crate::limits::{MAX_COLUMNS, MAX_RECORD_BYTES};
use crate::{Fields, Problem};

/// How deeply `serde_json` lets values nest, unless it is only passing over them.
const MAX_DEPTH: usize = 128;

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

/// The fields of `text`, up to the first fault.
pub fn names(text: &[u8]) -> (Fields, Option<Fault>) {
    let (mut names, mut known, mut fault) = (Vec::<String>::new(), HashSet::new(), None);
    for (offset, line) in lines(text) {
        let mut position = 0;
        let learnt = fields(line, |name, _| {
            if names.get(position).is_none_or(|usual| *usual.as_bytes() != *name)
                && known.insert(name.clone())
            {
                names.push(decode_cell(&name).into_owned());
            }
            position += 1;
        });
        let too_wide = (names.len() > MAX_COLUMNS).then_some(Problem::TooWide(names.len()));
        fault = learnt.err().or(too_wide).map(|problem| Fault { offset, problem });
        if fault.is_some() {
            break;
        }
    }
    let different: HashSet<String> = names.iter().map(|name| folded_name(name)).collect();
    let twins = if different.len() < names.len() { twins(text) } else { Vec::new() };
    (Fields { names, twins }, fault)
}

/// The folded names of which some line holds two spellings.
fn twins(text: &[u8]) -> Vec<String> {
    let (mut keys, mut last_seen, mut twins) = (HashMap::new(), HashMap::new(), BTreeSet::new());
    for (offset, line) in lines(text) {
        let _ = fields(line, |name, _| {
            let key: &Rc<str> =
                keys.entry(name.clone()).or_insert_with(|| folded_name(&decode_cell(&name)).into());
            if last_seen
                .insert(key.clone(), (offset, name.clone()))
                .is_some_and(|(at, other)| at == offset && other != name)
            {
                twins.insert(key.clone());
            }
        });
    }
    twins.iter().map(ToString::to_string).collect()
}

/// The lines that are not blank, each with its offset.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    all_lines(text).filter(|(_, line)| !line.is_empty())
}

pub fn all_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text).chain([text.len()]).map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (start, text[start..end].trim_ascii())
    })
}

/// A field's value. That of `null` is empty, and that of a list or an object is its JSON.
#[derive(Clone)]
pub struct Value<'a> {
    pub text: Cow<'a, [u8]>,
    pub is_string: bool,
}

/// Visits the name and the value of each field of a line.
pub fn fields<'a>(line: &'a [u8], visit: impl FnMut(Cow<'a, [u8]>, Value<'a>)) -> Result<(), Problem> {
    if line.len() > MAX_RECORD_BYTES {
        return Err(Problem::LongRecord);
    }
    Line(line).object(visit).ok_or_else(|| {
        Problem::NotAnObject(match serde_json::from_slice::<jsonl::Object>(line) {
            Err(error) if !error.is_data() => {
                format!("{} at column {}", jsonl::reason(&error), error.column())
            }
            _ => "this is not an object".to_owned(),
        })
    })
}

/// The field `name` of a line as JSON, or `null`. Of a line that is no object, the fields before the fault count.
pub fn json_field(line: &[u8], name: &str) -> String {
    let (mut exact, mut respelt) = (None, None);
    let _ = Line(line.trim_ascii()).object(|own, value| {
        if *own == *name.as_bytes() {
            exact = Some(value);
        } else if exact.is_none() && folded_name(&decode_cell(&own)) == folded_name(name) {
            respelt = Some(value);
        }
    });
    match exact.or(respelt).filter(|value| value.is_string || !value.text.is_empty()) {
        None => "null".to_owned(),
        Some(Value { text, is_string }) => match decode_cell(&text) {
            text if !is_string && serde_json::from_str::<IgnoredAny>(&text).is_ok() => text.into_owned(),
            text => serde_json::json!(text).to_string(),
        },
    }
}

fn is_too_deep(value: &[u8]) -> bool {
    memchr::memchr2_iter(b'[', b'{', value).nth(MAX_DEPTH - 1).is_some()
        && serde_json::from_slice::<serde_json::Value>(value).is_err()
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
            b'[' | b'{' => Some(self.parsed::<IgnoredAny>()?.1).filter(|text| !is_too_deep(text))?,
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
        let (mut found, text) = (Vec::new(), |bytes: &[u8]| decode_cell(bytes).into_owned());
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
