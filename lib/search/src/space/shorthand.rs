//! Parameters as they are typed on a command line: `lr=1e-4..0.1:log`, `act=relu,gelu`, `m=0.0..1 if opt=sgd`.

use std::collections::HashSet;

use serde_json::Value;

use super::written::{Kind, Written};
use crate::{Error, Space};

impl Space {
    /// A space from one `NAME=VALUES [default VALUE] [if NAME=VALUES]` per parameter.
    pub fn from_shorthand(entries: &[impl AsRef<str>]) -> Result<Self, Error> {
        Self::from_written(entries.iter().map(|entry| read(entry.as_ref())).collect::<Result<_, _>>()?)
    }

    /// This space with the parameters of `entries`, which are new or take the place of those of their names.
    /// What an entry leaves unsaid of conditions and of a default stays, as far as it can still hold.
    pub fn with_shorthand(&self, entries: &[impl AsRef<str>]) -> Result<Self, Error> {
        let mut all = Vec::from_iter(self.parameters.iter().map(|own| (own.name.clone(), self.written(own))));
        let mut replaced = HashSet::new();
        for entry in entries {
            let (name, mut written) = read(entry.as_ref())?;
            let domain = written.domain().map_err(|flaw| Error::Parameter { name: name.clone(), flaw })?;
            let (Some(&axis), true) = (self.axes.get(&name), replaced.insert(name.clone())) else {
                all.push((name, written));
                continue;
            };
            let is_kept = |value: &Value| domain.respell(value).is_some();
            let Written { when, default, .. } = std::mem::take(&mut all[axis].1);
            written.default = written.default.or(default.filter(is_kept));
            if written.when.is_empty() {
                written.when = when;
            }
            all[axis].1 = written;
            for wanted in all.iter_mut().filter_map(|(_, child)| child.when.get_mut(&name)?.as_array_mut()) {
                if wanted.iter().any(is_kept) {
                    wanted.retain(is_kept);
                }
            }
        }
        Self::from_written(all)
    }
}

fn read(entry: &str) -> Result<(String, Written), Error> {
    let mut clauses = entry.split(" if ");
    let own = clauses.next().unwrap_or_default();
    let (own, default) =
        own.split_once(" default ").map_or((own, None), |(own, text)| (own, Some(text.trim())));
    if own.ends_with("=0..1") {
        return Err(Error::Ambiguous(entry.to_owned()));
    }
    let (name, mut written) = parameter(own, clauses).ok_or_else(|| Error::Shorthand(entry.to_owned()))?;
    let meant = |text: &str| written.domain().ok().and_then(|domain| domain.meant_by(text));
    written.default = default.map(|text| meant(text).unwrap_or_else(|| text.into()));
    Ok((name, written))
}

fn parameter<'a>(own: &str, conditions: impl Iterator<Item = &'a str>) -> Option<(String, Written)> {
    let (name, values) = own.split_once('=')?;
    let mut written = match values.split_once("..") {
        Some((low, rest)) if low.trim().parse::<f64>().is_ok() => range(low.trim(), rest.trim())?,
        _ => listed(values)?,
    };
    for condition in conditions {
        // A default that comes after a condition would be read as part of its last value.
        let (parent, values) = condition.split_once('=').filter(|_| !condition.contains(" default "))?;
        written.when.insert(parent.trim().to_owned(), listed(values)?.choices?.into());
    }
    Some((name.trim().to_owned(), written))
}

/// A range is of integers when no number in it has a point or an exponent.
fn range(low: &str, rest: &str) -> Option<Written> {
    let (high, log, step) = match Vec::from_iter(rest.split(':'))[..] {
        [high] => (high, false, None),
        [high, "log"] => (high, true, None),
        [high, step] => (high, false, Some(step)),
        [high, "log", step] | [high, step, "log"] => (high, true, Some(step)),
        _ => return None,
    };
    let integer = [low, high].into_iter().chain(step).all(|text| text.parse::<i64>().is_ok());
    Some(Written {
        kind: if integer { Kind::Int } else { Kind::Float },
        low: Some(low.parse().ok()?),
        high: Some(high.parse().ok()?),
        log,
        step: step.map(str::parse).transpose().ok()?,
        ..Written::default()
    })
}

/// Whether the number that `text` spells would print with other digits, as 3.10 does. An exponent is only notation.
fn loses_digits(text: &str, number: f64, value: &Value) -> bool {
    !text.contains(['e', 'E'])
        && ![value.to_string(), number.to_string()].iter().any(|printed| printed == text)
}

/// Choices. Their numbers are all text if one would lose a digit, or if two are spellings of one value.
fn listed(values: &str) -> Option<Written> {
    let read = |text| {
        (!str::is_empty(text)).then(|| (text, serde_json::from_str(text).unwrap_or_else(|_| text.into())))
    };
    let choices: Vec<(&str, Value)> = values.split(',').map(str::trim).map(read).collect::<Option<_>>()?;
    let numbers = || choices.iter().filter_map(|(text, value)| Some((*text, value.as_f64()?, value)));
    let mut seen = HashSet::new();
    let are_names = numbers().any(|(text, number, value)| {
        loses_digits(text, number, value) || !seen.insert((number + 0.0).to_bits())
    });
    let spellings =
        numbers().filter(|_| !are_names).map(|(text, _, value)| (value.to_string(), text.to_owned()));
    let typed = spellings.filter(|(printed, text)| printed != text).collect();
    let choice =
        |(text, value): (&str, Value)| if are_names && value.is_number() { text.into() } else { value };
    Some(Written { choices: Some(choices.into_iter().map(choice).collect()), typed, ..Written::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::tests::space;
    use serde_json::json;

    #[test]
    fn shorthand_gives_the_configs_space() {
        let typed = [
            "lr=1e-4..1:log",
            "n=2..8:2",
            "width=8..512:log:8 default 64",
            "opt=sgd,adam",
            "amp=true,false",
            "m=0..1:0.5 if opt=sgd",
            "at=../a",
        ];
        let written = json!({
            "lr": {"type": "float", "low": 1e-4, "high": 1, "log": true},
            "n": {"type": "int", "low": 2, "high": 8, "step": 2},
            "width": {"type": "int", "low": 8, "high": 512, "log": true, "step": 8, "default": 64},
            "opt": {"type": "categorical", "choices": ["sgd", "adam"]},
            "amp": {"type": "categorical", "choices": [true, false]},
            "m": {"type": "float", "low": 0, "high": 1, "step": 0.5, "when": {"opt": ["sgd"]}},
            "at": {"type": "categorical", "choices": ["../a"]},
        });
        assert_eq!(Space::from_shorthand(&typed).unwrap(), space(written));
    }

    #[test]
    fn a_choice_loses_neither_a_digit_nor_its_notation() {
        for (values, choices, typed) in [
            ("3.9,3.10,auto", json!(["3.9", "3.10", "auto"]), json!([null, null, null])),
            ("007,8,1.0", json!(["007", 8, 1.0]), json!([null, null, null])),
            (
                "1e3,1e-3,0.0000001,0.5",
                json!([1e3, 1e-3, 1e-7, 0.5]),
                json!(["1e3", "1e-3", "0.0000001", null]),
            ),
            ("1e3,1000,true", json!(["1e3", "1000", true]), json!([null, null, null])),
            ("123456789012345678901234", json!(["123456789012345678901234"]), json!([null])),
        ] {
            let space = Space::from_shorthand(&[format!("v={values}")]).unwrap();
            assert_eq!(Value::from_iter(space.grid().map(|point| point["v"].clone())), choices);
            assert_eq!(
                Value::from_iter(space.grid().map(|point| json!(space.as_typed(&point).get("v")))),
                typed
            );
        }
        let space = Space::from_shorthand(&["v=3.1,3.9,3.10", "w=a,b if v=3.9", "z=a,b if v=3.10"]).unwrap();
        assert_eq!(space.grid().count(), 5);
    }

    #[test]
    fn entries_change_a_space_and_leave_the_rest() {
        let of = |entries: &[&str]| Space::from_shorthand(entries).unwrap();
        let space = of(&["o=a,b,c default c", "m=0..9 default 3 if o=a,c", "n=1..5"]);
        assert_eq!(
            space.with_shorthand(&["m=2..4", "o=a,b", "new=x,y"]).unwrap(),
            of(&["o=a,b", "m=2..4 default 3 if o=a", "n=1..5", "new=x,y"])
        );
        for (entries, words) in
            [(&["o=b"][..], "is never"), (&["n=1..2", "n=1..3"], "twice"), (&["n=5..1"], "swap them")]
        {
            assert!(space.with_shorthand(entries).unwrap_err().to_string().contains(words));
        }
    }

    #[test]
    fn a_typo_is_an_error() {
        for typo in [
            "lr",
            "lr=",
            "lr=0..",
            "lr=0..1:lgo",
            "lr=0..9 if opt",
            "lr=0..1",
            "lr=0..1 default 1",
            "lr=0..9 default 10",
            "lr=1..9:log:log",
            "lr=0..inf",
            "lr=nan..1",
            "lr=0..1:nan",
        ] {
            assert!(Space::from_shorthand(&[typo]).is_err(), "{typo}");
        }
    }
}
