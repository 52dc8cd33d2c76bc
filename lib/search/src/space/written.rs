//! A space as configs and stores write it, and the checks on the way in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt;

use muster_formats::spelling;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::range::LARGEST_EXACT;
use super::{Choices, Condition, Domain, Parameter, Range, Space};
use crate::error::{Error, Flaw, MAX_CHOICES, MAX_PARAMETERS};

/// A message lists no more of a parameter's choices.
const CHOICES_SHOWN: usize = 20;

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
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub when: Map<String, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub typed: BTreeMap<String, String>,
}

/// Null may be a choice.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Written {
    pub(super) fn domain(&self) -> Result<Domain, Flaw> {
        match self.kind {
            Kind::Categorical => self.choices().map(Domain::Choices),
            Kind::Float | Kind::Int => self.range().map(Domain::Range),
        }
    }

    fn choices(&self) -> Result<Choices, Flaw> {
        if self.low.or(self.high).or(self.step).is_some() || self.log {
            return Err(Flaw::Breaks("a categorical has only \"choices\"; remove low, high, step and log"));
        }
        let choices = self.choices.clone().unwrap_or_default();
        if choices.is_empty() || choices.len() > MAX_CHOICES {
            return Err(Flaw::ChoiceCount(choices.len()));
        }
        Choices::new(choices)
    }

    fn range(&self) -> Result<Range, Flaw> {
        let (Some(low), Some(high), None) = (self.low, self.high, &self.choices) else {
            return Err(Flaw::Breaks("a number needs \"low\" and \"high\", and has no \"choices\""));
        };
        let integer = self.kind == Kind::Int;
        let step = self.step.or(integer.then_some(1.0));
        let is_whole = |number: f64| number.fract() == 0.0 && number.abs() <= LARGEST_EXACT;
        Err(if low > high {
            Flaw::Reversed { low, high }
        } else if !(high - low).is_finite() {
            Flaw::Breaks("the range is too wide for a float; narrow it")
        } else if integer && ![low, high, step.unwrap_or(1.0)].into_iter().all(is_whole) {
            Flaw::Breaks(
                "low, high and step of an int must be whole numbers up to 2^53; else use the type \"float\"",
            )
        } else if self.log && low <= 0.0 {
            Flaw::LogStart(low)
        } else if step
            .is_some_and(|step| step <= 0.0 || !step.is_finite() || (high - low) / step > LARGEST_EXACT)
        {
            Flaw::Breaks("step must be positive and give at most 2^53 values; raise it")
        } else {
            return Ok(Range { low, high, log: self.log, step, integer });
        })
    }
}

/// The entries' indices in their own order, except that each waits for its parents. Those in a circle are left out.
fn parents_first(entries: &[(String, Written)]) -> Vec<usize> {
    let indices: HashMap<&String, usize> = entries.iter().map(|(name, _)| name).zip(0..).collect();
    let (mut children, mut awaited) = (vec![Vec::new(); entries.len()], vec![0; entries.len()]);
    for (child, (_, written)) in entries.iter().enumerate() {
        for &parent in written.when.keys().filter_map(|name| indices.get(name)) {
            children[parent].push(child);
            awaited[child] += 1;
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..entries.len()).filter(|&index| awaited[index] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(entries.len());
    while let Some(Reverse(next)) = ready.pop() {
        order.push(next);
        for &child in &children[next] {
            awaited[child] -= 1;
            ready.extend((awaited[child] == 0).then_some(Reverse(child)));
        }
    }
    order
}

impl Space {
    /// Checks the parameters, and puts each after those that it depends on.
    pub(super) fn from_written(entries: Vec<(String, Written)>) -> Result<Self, Error> {
        if entries.is_empty() || entries.len() > MAX_PARAMETERS {
            return Err(Error::ParameterCount(entries.len()));
        }
        let names: Vec<String> = entries.iter().map(|(name, _)| name.clone()).collect();
        let mut space = Self { parameters: Vec::new(), axes: HashMap::new() };
        for (name, written) in parents_first(&entries).into_iter().map(|index| &entries[index]) {
            let parameter = space
                .checked(name, written, &names)
                .map_err(|flaw| Error::Parameter { name: name.clone(), flaw })?;
            space.axes.insert(name.clone(), space.parameters.len());
            space.parameters.push(parameter);
        }
        if space.parameters.len() < entries.len() {
            let name = names.iter().find(|name| space.find(name).is_none()).unwrap_or(&names[0]);
            return Err(Error::Circle(name.clone()));
        }
        Ok(space)
    }

    fn checked(&self, name: &str, written: &Written, names: &[String]) -> Result<Parameter, Flaw> {
        if name.is_empty() || name.contains(['{', '}', '?']) || name.contains(char::is_control) {
            return Err(Flaw::Breaks(
                "a name cannot be empty or hold braces, '?' or control characters; rename it",
            ));
        }
        if matches!(name, "dir" | "params") {
            return Err(Flaw::Reserved(name.to_owned()));
        }
        if self.find(name).is_some() {
            return Err(Flaw::Breaks("it is defined twice; remove one"));
        }
        let condition = |(parent_name, wanted): (&String, &Value)| {
            let parent = self.axes.get(parent_name).copied().ok_or_else(|| {
                let advice = spelling::advice(parent_name, names.iter().map(String::as_str));
                Flaw::UnknownParent { parent: parent_name.clone(), advice }
            })?;
            let domain = &self.parameters[parent].domain;
            let values = wanted.as_array().cloned().unwrap_or_else(|| vec![wanted.clone()]);
            let found: Option<(Vec<f64>, Vec<Value>)> =
                values.iter().map(|value| domain.respell(value)).collect();
            match found {
                _ if matches!(domain, Domain::Range(range) if !range.integer) => {
                    Err(Flaw::FloatParent(parent_name.clone()))
                }
                Some((mut coordinates, values)) if !values.is_empty() => {
                    coordinates.sort_by(f64::total_cmp);
                    Ok(Condition { parent, values, coordinates })
                }
                _ => Err(Flaw::Never {
                    parent: parent_name.clone(),
                    wanted: wanted.clone().into(),
                    allowed: domain.to_string(),
                }),
            }
        };
        let conditions = written.when.iter().map(condition).collect::<Result<_, Flaw>>()?;
        let domain = written.domain()?;
        let respell = |value: &Value| {
            let stray = || Flaw::StrayDefault { value: value.clone().into(), allowed: domain.to_string() };
            domain.respell(value).map(|(_, value)| value).ok_or_else(stray)
        };
        let default = written.default.as_ref().map(respell).transpose()?;
        Ok(Parameter { name: name.to_owned(), domain, default, conditions, typed: written.typed.clone() })
    }

    pub(super) fn written(&self, parameter: &Parameter) -> Written {
        let named = |condition: &Condition| {
            (self.parameters[condition.parent].name.clone(), condition.values.clone().into())
        };
        let when = parameter.conditions.iter().map(named).collect();
        let common = Written { when, default: parameter.default.clone(), ..Written::default() };
        match &parameter.domain {
            Domain::Choices(choices) => {
                Written { choices: Some(choices.to_vec()), typed: parameter.typed.clone(), ..common }
            }
            &Domain::Range(Range { low, high, log, step, integer }) => {
                let kind = if integer { Kind::Int } else { Kind::Float };
                Written { kind, low: Some(low), high: Some(high), log, step, ..common }
            }
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Choices(choices) if choices.len() > CHOICES_SHOWN => {
                let (shown, more) = choices.split_at(CHOICES_SHOWN);
                write!(out, "{} and {} more", Value::from(shown), more.len())
            }
            Self::Choices(choices) => write!(out, "{}", Value::from(&choices[..])),
            Self::Range(range) => {
                write!(out, "{}..{}", range.json(range.low), range.json(range.high))?;
                out.write_str(if range.log { ":log" } else { "" })?;
                match range.step {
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
                    if let Err(flaw) = written.domain() {
                        return Err(de::Error::custom(Error::Parameter { name, flaw }));
                    }
                    entries.push((name, written));
                    if entries.len() > MAX_PARAMETERS {
                        return Err(de::Error::custom(format!(
                            "a space has at most {MAX_PARAMETERS} parameters; give fewer"
                        )));
                    }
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
            (format!(r#"{{"x":{{{float},"default":2}}}}"#), "default 2 is outside 0.0..1.0"),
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
    fn the_largest_spaces_are_read_in_any_order_and_larger_ones_refused() {
        // Each depends on the one after it, which is the worst order.
        let chain = |count: usize| {
            let entry = |index: usize| match index + 1 {
                next if next < count => format!("p{index}=a,b if p{next}=a"),
                _ => format!("p{index}=a,b"),
            };
            Space::from_shorthand(&(0..count).map(entry).collect::<Vec<_>>())
        };
        assert!(
            chain(MAX_PARAMETERS).unwrap().names().eq((0..MAX_PARAMETERS).rev().map(|i| format!("p{i}")))
        );
        assert!(chain(MAX_PARAMETERS + 1).unwrap_err().to_string().contains("give 1 to 5000"));
        let listing = |count: usize| {
            Space::from_shorthand(&[format!(
                "c={}",
                Vec::from_iter((0..count).map(|i| i.to_string())).join(",")
            )])
        };
        assert_eq!(listing(MAX_CHOICES).unwrap().grid().count(), MAX_CHOICES);
        assert!(listing(MAX_CHOICES + 1).unwrap_err().to_string().contains("list 1 to 10000"));
    }

    #[test]
    fn a_space_survives_being_stored() {
        let space = Space::from_shorthand(&[
            "m=0.0..1:0.25 if o=a,b",
            "o=a,b,c",
            "n=8..99:log:8 default 16",
            "r=1e-3,null default null",
        ])
        .unwrap();
        assert_eq!(serde_json::from_str::<Space>(&serde_json::to_string(&space).unwrap()).unwrap(), space);
    }
}
