//! Reads numbers from what a command prints: its result, and its progress.

use std::sync::LazyLock;

use muster_formats::jsonl::Object;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::Error;

/// The fields that count progress, in the order in which they are looked for.
const STEP_FIELDS: [&str; 6] = ["step", "update", "trees", "iteration", "iter", "epoch"];

/// Strings, to pass over them, and the words for non-finite numbers that Python and C print.
static NON_FINITE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?\b(?i:nan|infinity|inf)\b"#).ok());

/// A number in any spelling; null if it is not finite.
fn number(text: &str) -> Option<Value> {
    text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<f64>().map(Value::from)).ok()
}

/// A JSON object, in which NaN and infinities are read as null.
fn object(text: &str) -> Option<Object> {
    if !text.starts_with('{') {
        return None;
    }
    serde_json::from_str(text).ok().or_else(|| {
        let keep_strings = |found: &Captures<'_>| {
            if found[0].starts_with('"') { found[0].to_owned() } else { "null".to_owned() }
        };
        serde_json::from_str(&NON_FINITE.as_ref()?.replace_all(text, keep_strings)).ok()
    })
}

fn collect_numbers(fields: Object, prefix: &str, numbers: &mut Object) {
    for (name, value) in fields {
        match value {
            Value::Number(_) | Value::Null => drop(numbers.insert(format!("{prefix}{name}"), value)),
            Value::String(text) if number(&text) == Some(Value::Null) => {
                numbers.insert(format!("{prefix}{name}"), Value::Null);
            }
            Value::Object(inner) => collect_numbers(inner, &format!("{prefix}{name}."), numbers),
            _ => {}
        }
    }
}

/// The metrics in `text`: a bare number, called `name`, or an object's numbers, nested ones as `outer.inner`.
/// One that is not finite is null.
pub fn metrics_in(text: &str, name: &str) -> Object {
    let text = text.trim();
    let mut numbers = Object::from_iter(number(text).map(|value| (name.to_owned(), value)));
    collect_numbers(object(text).unwrap_or_default(), "", &mut numbers);
    numbers
}

/// The step and the numbers of `line`, if it reports on `metric`. A trainer's `done` line does not.
pub fn progress_in(line: &str, metric: &str, step_field: Option<&str>) -> Option<(f64, Object)> {
    let fields = object(line).filter(|fields| fields.get("event").is_none_or(|event| event != "done"))?;
    let mut numbers = Object::new();
    collect_numbers(fields, "", &mut numbers);
    let step = match step_field {
        Some(field) => numbers.get(field),
        None => STEP_FIELDS.iter().find_map(|field| numbers.get(*field)),
    };
    step?.as_f64().zip(numbers.contains_key(metric).then_some(numbers))
}

/// A regular expression that picks numbers out of lines.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl std::str::FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Some(Regex::new(text)?).filter(|regex| regex.captures_len() > 1).map(Self).ok_or(Error::NoGroup)
    }
}

impl Pattern {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Adds what it matches in `line`: named groups under their names, and else the first group as `name`.
    /// A match that is no number is added as text, so that an earlier one does not stand in for it.
    pub(crate) fn read(&self, line: &str, name: &str, metrics: &mut Object) {
        let names: Vec<(usize, &str)> =
            self.0.capture_names().enumerate().filter_map(|(group, name)| Some((group, name?))).collect();
        let unnamed = [(1, name)];
        for found in self.0.captures_iter(line) {
            for &(group, name) in if names.is_empty() { &unnamed[..] } else { &names } {
                if let Some(text) = found.get(group).map(|text| text.as_str().trim()) {
                    // `\S+` also takes the punctuation that follows a number in a sentence.
                    let value = number(text.trim_end_matches([',', ';', '.', ')', ']', '}']));
                    metrics.insert(name.to_owned(), value.unwrap_or_else(|| text.into()));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn reads_numbers_as_programs_print_them() {
        for (text, expected) in [
            (".5", json!({"loss": 0.5})),
            ("+1E-3", json!({"loss": 0.001})),
            ("7", json!({"loss": 7})),
            ("-nan", json!({"loss": null})),
            ("1e999", json!({"loss": null})),
            (r#"{"event":"done","a":1,"b":{"c":2.5},"d":[1],"e":true}"#, json!({"a": 1, "b.c": 2.5})),
            (r#"{"NaN": 1, "x": NaN, "y": -Infinity}"#, json!({"NaN": 1, "x": null, "y": null})),
            ("loss: 3", json!({})),
        ] {
            assert_eq!(Value::from(metrics_in(text, "loss")), expected, "{text}");
        }
    }

    #[test]
    fn a_progress_line_has_a_step_and_is_not_the_last() {
        let read = |line, step| {
            progress_in(line, "loss", step).map(|(step, numbers)| (step, numbers["loss"].clone()))
        };
        assert_eq!(
            read(r#"{"event":"update","update":20,"epoch":1,"loss":2}"#, None),
            Some((20.0, json!(2)))
        );
        assert_eq!(read(r#"{"n":3,"loss":2}"#, Some("n")), Some((3.0, json!(2))));
        assert_eq!(read(r#"{"step":3,"loss":NaN}"#, None), Some((3.0, json!(null))));
        assert_eq!(read(r#"{"step":3,"loss":"inf"}"#, None), Some((3.0, json!(null))));
        assert_eq!(progress_in(r#"{"event":"done","update":20,"loss":2}"#, "loss", None), None);
        assert_eq!(progress_in(r#"{"loss":2}"#, "loss", None), None);
    }

    #[test]
    fn the_last_match_of_a_pattern_wins() {
        let pattern: Pattern = r"acc=(?<acc>\S+)|time=(?<time>\d+)".parse().unwrap();
        let mut metrics = Object::new();
        ["acc=0.1 time=4s", "acc=0.2", "bye"]
            .iter()
            .for_each(|line| pattern.read(line, "loss", &mut metrics));
        assert_eq!(Value::from(metrics), json!({"acc": 0.2, "time": 4}));
    }
}
