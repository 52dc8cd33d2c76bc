//! Flat YAML, as Marian's configs are: each key has a value or a list. Every value is text, so `n` is no "no".

use std::collections::HashMap;

use muster_formats::spelling::excerpt;
use saphyr_parser::{Event, Parser, ScalarStyle};

/// The most bytes that aliases may repeat. Each copies a whole list, so a small file could fill the memory.
const MOST_REPEATED: usize = 1 << 20;

/// A key and its values.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub values: Vec<String>,
    pub line: usize,
}

/// The entries of `text`, or a line and what is wrong there.
pub fn parse(text: &str) -> Result<Vec<Entry>, (usize, String)> {
    let (mut entries, mut anchors) = (Vec::<Entry>::new(), HashMap::<usize, Vec<String>>::new());
    let (mut has_begun, mut awaits_value, mut list_anchor) = (false, false, None);
    let mut lines_of_keys = HashMap::new();
    let mut repeated = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| (error.marker().line(), format!("{}; correct the YAML", error.info())))?;
        let line = span.start.line();
        let values = match event {
            Event::MappingStart(..) if !has_begun => {
                has_begun = true;
                continue;
            }
            Event::Scalar(text, ..) if !has_begun && text.is_empty() => continue,
            Event::Scalar(key, ..) if has_begun && !awaits_value => {
                if let Some(earlier) = lines_of_keys.insert(key.to_string(), line) {
                    return Err((line, format!("{} stands in line {earlier} too; keep one", excerpt(&key))));
                }
                entries.push(Entry { key: key.into_owned(), values: Vec::new(), line });
                awaits_value = true;
                continue;
            }
            Event::SequenceStart(anchor, _) if awaits_value && list_anchor.is_none() => {
                list_anchor = Some(anchor);
                continue;
            }
            Event::SequenceEnd => {
                let values = entries.last().map(|entry| entry.values.clone());
                anchors.extend(list_anchor.take().zip(values));
                Vec::new()
            }
            Event::Scalar(text, style, anchor, _) if awaits_value => {
                let is_null = style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null");
                let values = if is_null { Vec::new() } else { vec![text.into_owned()] };
                anchors.insert(anchor, values.clone());
                values
            }
            Event::Alias(anchor) if awaits_value => match anchors.get(&anchor) {
                Some(values) if list_anchor.is_none() || values.len() <= 1 => {
                    repeated += values.iter().map(|value| value.len() + 1).sum::<usize>();
                    if repeated > MOST_REPEATED {
                        let fault = "its aliases repeat more than the limit of 1 MiB; use fewer";
                        return Err((line, fault.to_owned()));
                    }
                    values.clone()
                }
                _ => return Err((line, NOT_FLAT.to_owned())),
            },
            Event::MappingStart(..) | Event::SequenceStart(..) | Event::Scalar(..) | Event::Alias(_) => {
                return Err((line, NOT_FLAT.to_owned()));
            }
            _ => continue,
        };
        if let Some(entry) = entries.last_mut() {
            entry.values.extend(values);
        }
        awaits_value = list_anchor.is_some();
    }
    Ok(entries)
}

const NOT_FLAT: &str = "a config is one mapping; write `key: value` or `key: [value, value]`";

/// One line of YAML.
pub fn line(key: &str, values: &[impl AsRef<str>], is_list: bool) -> String {
    let scalar = |value: &str| {
        let is_number = value.parse::<f64>().is_ok_and(f64::is_finite);
        // Quotes keep other readers from taking `n` for false.
        if is_number || matches!(value, "true" | "false") {
            value.to_owned()
        } else {
            serde_json::Value::from(value).to_string()
        }
    };
    let values: Vec<String> = values.iter().map(|value| scalar(value.as_ref())).collect();
    match &values[..] {
        _ if is_list => format!("{key}: [{}]\n", values.join(", ")),
        [] => format!("{key}: \"\"\n"),
        [value, ..] => format!("{key}: {value}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flat(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(|entry| format!("{}={}", entry.key, entry.values.join("|"))).collect()
    }

    #[test]
    fn lists_in_both_forms_anchors_and_windows_files_are_read() {
        let text = "# a note\r\na: n\r\nb:\r\n  - &v x y\r\n  - *v\r\nc: [1e-9, \"~\"]\r\nd:\r\ne: ''\r\n";
        assert_eq!(flat(text), ["a=n", "b=x y|x y", "c=1e-9|~", "d=", "e="]);
        assert!(flat("# nothing\n").is_empty());
    }

    #[test]
    fn what_is_not_flat_is_refused_with_its_line() {
        for (text, line) in
            [("a: 1\nb:\n  c: 2\n", 3), ("a: 1\na: 2\n", 2), ("- a\n", 1), ("a: [[1]]", 1), ("a", 1)]
        {
            assert_eq!(parse(text).unwrap_err().0, line, "{text}");
        }
    }

    #[test]
    fn many_keys_are_read_and_aliases_cannot_fill_the_memory() {
        let keys = |value| String::from_iter((0..80_000).map(|key| format!("k{key}: {value}\n")));
        assert_eq!(parse(&keys("1")).unwrap().len(), 80_000);
        let repeating = format!("list: &a [{}]\n{}", "x,".repeat(1000), keys("*a"));
        assert!(parse(&repeating).unwrap_err().1.contains("limit of 1 MiB"));
    }

    #[test]
    fn what_is_written_reads_back() {
        let text = line("a", &["n"], false) + &line("b", &["0.1", "x: \"y\""], true);
        assert_eq!(flat(&text), ["a=n", "b=0.1|x: \"y\""]);
    }
}
