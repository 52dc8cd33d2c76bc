//! A space as configs and stores write it, and the checks on the way in.

use std::fmt;

use muster_formats::spelling;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::range::LARGEST_EXACT;
use super::{Condition, Domain, Parameter, Range, Space, same_value};

const MAX_PARAMETERS: usize = 5_000;
const MAX_CHOICES: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Float,
    Int,
    #[default]
    Categorical,
}

/// One parameter's keys, not yet checked.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a parameter such as {\"type\": \"float\", \"low\": 0, \"high\": 1}"
)]
pub(super) struct Written {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub log: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choices: Option<Vec<Value>>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub when: Map<String, Value>,
}

impl Written {
    fn domain(&self) -> Result<Domain, String> {
        match self.kind {
            Kind::Categorical => self.choices().map(Domain::Choices),
            Kind::Float | Kind::Int => self.range().map(Domain::Range),
        }
    }

    fn choices(&self) -> Result<Vec<Value>, String> {
        if self.low.or(self.high).or(self.step).is_some() || self.log {
            return Err("a categorical has only \"choices\"; remove low, high, step and log".into());
        }
        let choices = self.choices.clone().unwrap_or_default();
        if choices.is_empty() || choices.len() > MAX_CHOICES {
            return Err(format!("\"choices\" has {} values; list 1 to {MAX_CHOICES}", choices.len()));
        }
        match (1..choices.len())
            .find(|&index| choices[..index].iter().any(|c| same_value(c, &choices[index])))
        {
            Some(index) => Err(format!("the choice {} is listed twice; remove one", choices[index])),
            None => Ok(choices),
        }
    }

    fn range(&self) -> Result<Range, String> {
        let (Some(low), Some(high), None) = (self.low, self.high, &self.choices) else {
            return Err("a number needs \"low\" and \"high\", and has no \"choices\"".into());
        };
        let integer = self.kind == Kind::Int;
        let step = self.step.or(integer.then_some(1.0));
        let is_whole = |number: f64| number.fract() == 0.0 && number.abs() <= LARGEST_EXACT;
        Err(if low > high {
            format!("low ({low}) is above high ({high}); swap them")
        } else if !(high - low).is_finite() {
            "the range is too wide for a float; narrow it".into()
        } else if integer && ![low, high, step.unwrap_or(1.0)].into_iter().all(is_whole) {
            "low, high and step of an int must be whole numbers up to 2^53; else use the type \"float\""
                .into()
        } else if self.log && low <= 0.0 {
            format!("a log scale cannot start at {low}; make low positive")
        } else if self.log && step.is_some_and(|step| !integer || step != 1.0) {
            "\"log\" and \"step\" exclude each other; remove one".into()
        } else if step
            .is_some_and(|step| step <= 0.0 || !step.is_finite() || (high - low) / step > LARGEST_EXACT)
        {
            "step must be positive and give at most 2^53 values; raise it".into()
        } else {
            return Ok(Range { low, high, log: self.log, step, integer });
        })
    }
}

impl Space {
    /// Checks the parameters, and puts each after those that it depends on.
    pub(super) fn from_written(mut waiting: Vec<(String, Written)>) -> Result<Self, String> {
        if waiting.is_empty() || waiting.len() > MAX_PARAMETERS {
            return Err(format!("the space has {} parameters; give 1 to {MAX_PARAMETERS}", waiting.len()));
        }
        let names: Vec<String> = waiting.iter().map(|(name, _)| name.clone()).collect();
        let mut space = Self { parameters: Vec::new() };
        while let Some((first_name, _)) = waiting.first() {
            let is_ready = |(_, written): &(String, Written)| {
                written.when.keys().all(|parent| space.find(parent).is_some() || !names.contains(parent))
            };
            let ready = waiting.iter().position(is_ready);
            let ready = ready.ok_or_else(|| {
                format!("the conditions of {first_name:?} go in a circle; remove one \"when\"")
            })?;
            let (name, written) = waiting.remove(ready);
            let parameter = space
                .checked(&name, &written, &names)
                .map_err(|fault| format!("parameter {name:?}: {fault}"))?;
            space.parameters.push(parameter);
        }
        Ok(space)
    }

    fn checked(&self, name: &str, written: &Written, names: &[String]) -> Result<Parameter, String> {
        if name.is_empty() || name.contains(['{', '}', '?']) || name.contains(char::is_control) {
            return Err("a name cannot be empty or hold braces, '?' or control characters; rename it".into());
        }
        if matches!(name, "dir" | "params") {
            return Err(format!("{{{name}}} already has a meaning in commands; rename it"));
        }
        if self.find(name).is_some() {
            return Err("it is defined twice; remove one".into());
        }
        let condition = |(parent_name, wanted): (&String, &Value)| {
            let parent = self.names().position(|name| name == parent_name).ok_or_else(|| {
                let advice = spelling::advice(parent_name, names.iter().map(String::as_str));
                format!("\"when\" names {parent_name:?}, which is no parameter; {advice}")
            })?;
            let domain = &self.parameters[parent].domain;
            let values = wanted.as_array().cloned().unwrap_or_else(|| vec![wanted.clone()]);
            let coordinates: Option<Vec<f64>> =
                values.iter().map(|value| domain.coordinate_of(value)).collect();
            match coordinates {
                _ if matches!(domain, Domain::Range(range) if !range.integer) => {
                    Err(format!("\"when\" cannot test the float {parent_name:?}; make that categorical"))
                }
                Some(coordinates) if !values.is_empty() => Ok(Condition { parent, values, coordinates }),
                _ => {
                    Err(format!("{parent_name:?} is never {wanted}; in \"when\", list values from {domain}"))
                }
            }
        };
        let conditions = written.when.iter().map(condition).collect::<Result<_, String>>()?;
        Ok(Parameter { name: name.to_owned(), domain: written.domain()?, conditions })
    }

    pub(super) fn written(&self, parameter: &Parameter) -> Written {
        let named = |condition: &Condition| {
            (self.parameters[condition.parent].name.clone(), condition.values.clone().into())
        };
        let when = parameter.conditions.iter().map(named).collect();
        match &parameter.domain {
            Domain::Choices(choices) => {
                Written { choices: Some(choices.clone()), when, ..Written::default() }
            }
            &Domain::Range(Range { low, high, log, step, integer }) => {
                let kind = if integer { Kind::Int } else { Kind::Float };
                Written { kind, low: Some(low), high: Some(high), log, step, choices: None, when }
            }
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Choices(choices) => write!(out, "{}", Value::from(choices.clone())),
            Self::Range(range) => {
                write!(out, "{}..{}", range.json(range.low), range.json(range.high))?;
                match range.step {
                    _ if range.log => write!(out, ":log"),
                    Some(step) if !range.integer || step != 1.0 => write!(out, ":{step}"),
                    _ => Ok(()),
                }
            }
        }
    }
}

impl Serialize for Space {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.parameters.iter().map(|parameter| (&parameter.name, self.written(parameter))))
    }
}

impl<'de> Deserialize<'de> for Space {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Checks each parameter as it is read, so that an error carries that parameter's line.
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Space;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("an object of parameters by name")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Space, A::Error> {
                let mut entries = Vec::new();
                while let Some((name, written)) = map.next_entry::<String, Written>()? {
                    written
                        .domain()
                        .map_err(|fault| de::Error::custom(format!("parameter {name:?}: {fault}")))?;
                    entries.push((name, written));
                }
                Space::from_written(entries).map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_bad_space_is_named() {
        let float = r#""type":"float","low":0,"high":1"#;
        for (text, expected) in [
            ("{}".to_owned(), "0 parameters"),
            (r#"{"x":{"type":"float","low":2,"high":1}}"#.into(), "\"x\": low (2) is above high (1)"),
            (r#"{"x":{"type":"float","low":-1e308,"high":1e308}}"#.into(), "too wide"),
            (r#"{"x":{"type":"int","low":0.5,"high":1}}"#.into(), "whole numbers"),
            (r#"{"x":{"type":"int","low":0}}"#.into(), "needs \"low\" and \"high\""),
            (format!(r#"{{"x":{{{float},"log":true}}}}"#), "cannot start at 0"),
            (format!(r#"{{"x":{{{float},"step":0}}}}"#), "step must be positive"),
            (format!(r#"{{"x":{{{float}}},"x":{{{float}}}}}"#), "defined twice"),
            (format!(r#"{{"dir":{{{float}}}}}"#), "already has a meaning"),
            (format!(r#"{{"x":{{{float},"when":{{"x":0}}}}}}"#), "in a circle"),
            (format!(r#"{{"x":{{{float},"when":{{"y":0}}}}}}"#), "no parameter"),
            (format!(r#"{{"x":{{{float}}},"y":{{{float},"when":{{"x":0}}}}}}"#), "cannot test the float"),
            (
                format!(r#"{{"x":{{"type":"int","low":0,"high":1}},"y":{{{float},"when":{{"x":2}}}}}}"#),
                "never 2",
            ),
            (r#"{"x":{"type":"categorical","choices":[]}}"#.into(), "0 values"),
            (r#"{"x":{"type":"categorical","choices":[1,1.0]}}"#.into(), "listed twice"),
        ] {
            let error = serde_json::from_str::<Space>(&text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn a_space_survives_being_stored() {
        let space = Space::from_shorthand(&["m=0.0..1:0.25 if o=a,b", "o=a,b,c", "n=1..99:log"]).unwrap();
        assert_eq!(serde_json::from_str::<Space>(&serde_json::to_string(&space).unwrap()).unwrap(), space);
    }
}
