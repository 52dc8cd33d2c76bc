//! Fills a trial's values into a command's arguments. A value is never parsed again, so it stays one argument.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use muster_formats::jsonl::Object;
use muster_formats::spelling;
use serde_json::Value;

use crate::{Error, Job};

/// Linux refuses to start a program with a longer variable; `{params}` has no such limit.
const LONGEST_VALUE: usize = 100_000;
/// Names that other tools fill in, and that are therefore no one's typo.
const OTHERS_NAMES: [&str; 1] = ["rank"];

/// What `{name}` can stand for.
#[derive(Debug)]
pub struct Values<'a> {
    /// The active parameters.
    pub params: &'a Object,
    /// The parameters that have no value in this trial.
    pub inactive: &'a [&'a str],
    /// `dir` and the like. A parameter of the same name wins.
    pub builtins: &'a [(&'a str, String)],
}

/// A value as a command wants it: text without quotes, an integer without a point, a float that round-trips.
pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `MUSTER_PARAM_NAME` for each parameter, in upper case and with `_` for punctuation.
/// Names that would then be the same keep their own letters.
fn parameter_variables(params: &Object) -> Vec<(String, String)> {
    let shouted = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric(), "_").to_uppercase();
    let mut uses = HashMap::<String, usize>::new();
    params.keys().for_each(|name| *uses.entry(shouted(name)).or_default() += 1);
    let variable =
        |name: &str| if uses[&shouted(name)] == 1 { shouted(name) } else { name.replace(['=', '\0'], "_") };
    let variables =
        params.iter().map(|(name, value)| (format!("MUSTER_PARAM_{}", variable(name)), text_of(value)));
    variables.filter(|(_, value)| value.len() <= LONGEST_VALUE && !value.contains('\0')).collect()
}

enum Piece {
    Text(String),
    /// A switch that is off: no text, and no argument either if nothing else is in it.
    Off,
    Inactive,
    NotOurs,
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => {
            text.parse() != Ok(0.0) && !["", "false", "no", "off"].contains(&text.to_lowercase().as_str())
        }
        other => !other.is_null(),
    }
}

impl Values<'_> {
    /// The name that `word` is a slip for. Stricter than elsewhere, since braces in `awk` and `jq` must pass.
    fn slip_for(&self, word: &str) -> Option<&str> {
        let is_word =
            !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        let names = self.params.keys().map(String::as_str).chain(self.inactive.iter().copied());
        let allowed_edits = |name: &str| match word.len().max(name.len()) {
            0..=1 => 0,
            2..=5 => 1,
            _ => 2,
        };
        let mut near = names
            .chain(["dir", "params"])
            .filter(|name| is_word && spelling::edits(word, name) <= allowed_edits(name));
        near.next().filter(|_| !OTHERS_NAMES.contains(&word))
    }

    fn piece(&self, inside: &str) -> Result<Piece, Error> {
        let (name, switched) =
            inside.split_once('?').map_or((inside, None), |(name, text)| (name, Some(text)));
        let builtin = self.builtins.iter().find(|(builtin, _)| *builtin == inside);
        Ok(match (self.params.get(name), switched, builtin) {
            (Some(value), None, _) => Piece::Text(text_of(value)),
            (Some(value), Some(text), _) if is_true(value) => Piece::Text(text.to_owned()),
            (Some(_), Some(_), _) => Piece::Off,
            (None, Some(_), _) if self.inactive.contains(&name) => Piece::Off,
            _ if self.inactive.contains(&name) => Piece::Inactive,
            (None, _, Some((_, text))) => Piece::Text(text.clone()),
            _ => match self.slip_for(name) {
                Some(meant) => return Err(Error::Misspelt { name: name.into(), meant: meant.into() }),
                None => Piece::NotOurs,
            },
        })
    }

    /// One argument, or `None` if it is dropped.
    fn fill(&self, argument: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let (mut filled, mut is_dropped, mut has_off_switch, mut at) = (Vec::new(), false, false, 0);
        while let Some(&byte) = argument.get(at) {
            // `${name}` is the shell's.
            let opens = byte == b'{' && (at == 0 || argument[at - 1] != b'$');
            let rest = &argument[at + 1..];
            let brace = opens.then(|| rest.iter().position(|byte| b"{}".contains(byte))).flatten();
            let length = brace.filter(|&end| rest[end] == b'}');
            let inside = length.and_then(|length| str::from_utf8(&rest[..length]).ok());
            match inside.map_or(Ok(Piece::NotOurs), |inside| self.piece(inside))? {
                Piece::NotOurs => {
                    filled.push(byte);
                    at += 1;
                    continue;
                }
                Piece::Text(text) => filled.extend(text.bytes()),
                Piece::Off => has_off_switch = true,
                Piece::Inactive => is_dropped = true,
            }
            at += length.unwrap_or(0) + 2;
        }
        Ok(Some(filled).filter(|filled| !(is_dropped || has_off_switch && filled.is_empty())))
    }

    /// The job for this trial. Each value is in its environment too, a builtin as `MUSTER_NAME`.
    pub fn job(&self, command: &[OsString]) -> Result<Job, Error> {
        let filled = command.iter().filter_map(|argument| self.fill(argument.as_encoded_bytes()).transpose());
        let command = filled.map(|argument| argument.map(OsString::from_vec)).collect::<Result<_, _>>()?;
        let builtin =
            |(name, value): &(&str, String)| (format!("MUSTER_{}", name.to_uppercase()), value.clone());
        let variables = self.builtins.iter().map(builtin).chain(parameter_variables(self.params)).collect();
        Ok(Job { command, variables, ..Job::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn expand(command: &[&str]) -> Result<Vec<String>, String> {
        let params = json!({"lr": 1e-7, "leaves": 31, "x": "a {lr}; b", "amp": true, "tf32": false, "rate": 2.0, "bank": 1});
        let values = Values {
            params: params.as_object().unwrap(),
            inactive: &["momentum"],
            builtins: &[("dir", "/t/1".into())],
        };
        let command: Vec<OsString> = command.iter().map(OsString::from).collect();
        Ok(values
            .job(&command)
            .map_err(|error| error.to_string())?
            .command
            .into_iter()
            .map(|argument| argument.into_string().unwrap())
            .collect())
    }

    #[test]
    fn names_are_shouted_unless_they_would_collide() {
        let params = json!({"learning-rate": 0.5, "C": 1, "c": "x y"});
        let variables = parameter_variables(params.as_object().unwrap());
        let shown: Vec<String> = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(shown, ["MUSTER_PARAM_LEARNING_RATE=0.5", "MUSTER_PARAM_C=1", "MUSTER_PARAM_c=x y"]);
    }

    #[test]
    fn fills_switches_and_drops() {
        let command = [
            "{lr}",
            "-n{leaves}",
            "{x}",
            "{dir}/m",
            "{amp?--amp}",
            "{tf32?--tf32}",
            "a{tf32?b}",
            "-m={momentum}",
            "",
        ];
        assert_eq!(expand(&command).unwrap(), ["1e-7", "-n31", "a {lr}; b", "/t/1/m", "--amp", "a", ""]);
        assert_eq!(expand(&[r#"{"a":{"b":{rate}}}"#]).unwrap(), [r#"{"a":{"b":2.0}}"#]);
    }

    #[test]
    fn other_braces_are_left_alone() {
        let command = [
            "{print $1}",
            "{print}",
            "${lr}",
            "{}",
            "{y}",
            "shard.{rank}.csv",
            "{a,b}",
            "{",
            "}{",
            "[0-9]{2}",
        ];
        assert_eq!(expand(&command).unwrap(), command);
    }

    #[test]
    fn a_near_miss_is_an_error() {
        for (slip, meant) in [
            ("{lrr}", "{lr}"),
            ("{LR}", "{lr}"),
            ("{leafs}", "{leaves}"),
            ("{dri}/m", "{dir}"),
            ("{apm?-a}", "{amp}"),
        ] {
            assert!(expand(&[slip]).unwrap_err().ends_with(&format!("did you mean {meant}?")), "{slip}");
        }
    }
}
