//! Parameters as they are typed on a command line: `lr=1e-4..0.1:log`, `act=relu,gelu`, `m=0.0..1 if opt=sgd`.

use serde_json::Value;

use super::Space;
use super::written::{Kind, Written};

impl Space {
    /// A space from one `NAME=VALUES [if NAME=VALUES]` per parameter.
    pub fn from_shorthand(entries: &[impl AsRef<str>]) -> Result<Self, String> {
        let explained = |entry: &str| {
            if entry.split(" if ").next().is_some_and(|own| own.ends_with("=0..1")) {
                return Err(format!(
                    "{entry:?} is ambiguous; write 0.0..1 for a float, or 0,1 for two values"
                ));
            }
            parameter(entry).ok_or_else(|| {
                format!("cannot read {entry:?}; write NAME=LOW..HIGH, NAME=LOW..HIGH:log, NAME=LOW..HIGH:STEP or NAME=A,B,C")
            })
        };
        Self::from_written(entries.iter().map(|entry| explained(entry.as_ref())).collect::<Result<_, _>>()?)
    }
}

fn parameter(entry: &str) -> Option<(String, Written)> {
    let mut clauses = entry.split(" if ").map(|clause| clause.split_once('='));
    let (name, values) = clauses.next()??;
    let mut written = match values.split_once("..") {
        Some((low, rest)) if low.trim().parse::<f64>().is_ok() => range(low.trim(), rest.trim())?,
        _ => Written { choices: Some(list(values)?), ..Written::default() },
    };
    for clause in clauses {
        let (parent, values) = clause?;
        written.when.insert(parent.trim().to_owned(), list(values)?.into());
    }
    Some((name.trim().to_owned(), written))
}

/// A range is of integers when no number in it has a point or an exponent.
fn range(low: &str, rest: &str) -> Option<Written> {
    let (high, option) = rest.split_once(':').map_or((rest, None), |(high, option)| (high, Some(option)));
    let step = option.filter(|&option| option != "log");
    let integer = [low, high].into_iter().chain(step).all(|text| text.parse::<i64>().is_ok());
    Some(Written {
        kind: if integer { Kind::Int } else { Kind::Float },
        low: Some(low.parse().ok()?),
        high: Some(high.parse().ok()?),
        log: option == Some("log"),
        step: step.map(str::parse).transpose().ok()?,
        ..Written::default()
    })
}

fn list(values: &str) -> Option<Vec<Value>> {
    let value =
        |text: &str| (!text.is_empty()).then(|| serde_json::from_str(text).unwrap_or_else(|_| text.into()));
    values.split(',').map(str::trim).map(value).collect()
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
            "opt=sgd,adam",
            "amp=true,false",
            "m=0..1:0.5 if opt=sgd",
            "at=../a",
        ];
        let written = json!({
            "lr": {"type": "float", "low": 1e-4, "high": 1, "log": true},
            "n": {"type": "int", "low": 2, "high": 8, "step": 2},
            "opt": {"type": "categorical", "choices": ["sgd", "adam"]},
            "amp": {"type": "categorical", "choices": [true, false]},
            "m": {"type": "float", "low": 0, "high": 1, "step": 0.5, "when": {"opt": ["sgd"]}},
            "at": {"type": "categorical", "choices": ["../a"]},
        });
        assert_eq!(Space::from_shorthand(&typed).unwrap(), space(written));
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
            "lr=0..inf",
            "lr=nan..1",
            "lr=0..1:nan",
        ] {
            assert!(Space::from_shorthand(&[typo]).is_err(), "{typo}");
        }
    }
}
