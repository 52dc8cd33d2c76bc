//! A trial line: the JSON object that grows as it moves down a pipeline.

use std::path::Path;

use muster_formats::jsonl::Object;
use muster_search::{Metrics, Params};
use serde::Serialize;
use serde_json::Value;

use crate::{Error, Result};

/// The fields that a study writes itself. It stores any other field as it was pushed.
const OWN_FIELDS: [&str; 22] = [
    "store",
    "study",
    "study_id",
    "trial",
    "attempt",
    "node",
    "params",
    "typed",
    "inactive",
    "dir",
    "role",
    "metrics",
    "error",
    "failure",
    "pruned",
    "state",
    "waiting",
    "resumed",
    "uploaded",
    "started",
    "finished",
    "versus_baseline",
];

/// A line whose known fields have the right types. Unknown fields are kept, in their order.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TrialLine(pub(crate) Object);

/// Some JSON tools write 17 as 17.0.
fn whole_number(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|n| n as u64))
}

impl TrialLine {
    /// Checks the types of the known fields. A null counts as absent.
    pub fn new(fields: Object) -> Result<Self> {
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let (is_right, wanted) = match name.as_str() {
                "store" | "study" | "study_id" | "node" | "dir" | "state" => (value.is_string(), "text"),
                "trial" | "attempt" => (whole_number(value).is_some(), "a whole number"),
                "params" | "metrics" => (value.is_object(), "an object"),
                "pruned" => (value.is_boolean(), "true or false"),
                _ => continue,
            };
            if !is_right {
                return Err(Error::Invalid { name: format!("{name:?}"), value: value.to_string(), wanted });
            }
        }
        Ok(Self(fields))
    }

    /// A field that is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// The trial's number.
    pub fn number(&self) -> Option<u64> {
        whole_number(self.0.get("trial")?)
    }

    /// Which start of the trial this line is from.
    pub fn attempt(&self) -> Option<u32> {
        whole_number(self.0.get("attempt")?)?.try_into().ok()
    }

    /// The trial's folder.
    pub fn dir(&self) -> Option<&Path> {
        self.text("dir").map(Path::new)
    }

    /// The active parameters.
    pub fn params(&self) -> Option<&Params> {
        self.0.get("params")?.as_object()
    }

    /// The active parameters as a command gets them: a number as it was typed, unless a stage has changed it.
    pub fn params_as_typed(&self) -> Params {
        let mut params = self.params().cloned().unwrap_or_default();
        for (name, text) in self.0.get("typed").and_then(Value::as_object).into_iter().flatten() {
            let number = text.as_str().and_then(|text| text.parse::<f64>().ok());
            let is_unchanged = |value: &&mut Value| number.is_some() && value.as_f64() == number;
            if let Some(value) = params.get_mut(name).filter(is_unchanged) {
                value.clone_from(text);
            }
        }
        params
    }

    /// The names of the parameters whose conditions do not hold.
    pub fn inactive(&self) -> Vec<&str> {
        let names = self.0.get("inactive").and_then(Value::as_array).into_iter().flatten();
        names.filter_map(Value::as_str).collect()
    }

    /// What was measured so far.
    pub fn metrics(&self) -> Option<&Metrics> {
        self.0.get("metrics")?.as_object()
    }

    /// Why the trial failed.
    pub fn error(&self) -> Option<String> {
        match self.0.get("error")? {
            Value::Null | Value::Bool(false) => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// Whether the trial was stopped early.
    pub fn is_pruned(&self) -> bool {
        self.0.get("pruned") == Some(&Value::Bool(true))
    }

    /// Whether the trial failed or was pruned, so that filters pass it on untouched.
    pub fn has_ended(&self) -> bool {
        self.error().is_some() || self.is_pruned()
    }

    /// Whether the attempt before was cut short, rather than ended and requeued.
    pub fn is_resumed(&self) -> bool {
        self.0.get("resumed") == Some(&Value::Bool(true))
    }

    /// Whether an earlier attempt ran the trial and gave its files to the benchmark server.
    pub fn is_uploaded(&self) -> bool {
        self.0.get("uploaded") == Some(&Value::Bool(true))
    }

    /// Whether the line lists a trial that has its result, as `tpe-study best` does. Such a trial has no lease.
    pub fn is_recorded(&self) -> bool {
        self.text("state").is_some_and(|state| state != "running")
    }

    /// Sets a field.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// The line with a stage's fields added. Their `metrics` join those that are there.
    pub fn with(mut self, fields: Object) -> Self {
        for (name, value) in fields {
            match (self.0.get_mut(&name), value) {
                (Some(Value::Object(metrics)), Value::Object(more)) if name == "metrics" => {
                    metrics.extend(more)
                }
                (_, value) => self.set(&name, value),
            }
        }
        self
    }

    /// The fields that a study does not know.
    pub(crate) fn extra(&self) -> Object {
        let others = self.0.iter().filter(|(name, _)| !OWN_FIELDS.contains(&name.as_str()));
        others.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}
