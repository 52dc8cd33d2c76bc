//! The values of a categorical parameter, each of which is found without looking at the others.

use std::collections::HashMap;
use std::ops::Deref;

use serde_json::Value;

use crate::Flaw;

/// A list this short is quicker to scan than to hash into.
const SCANNED: usize = 16;

/// Distinct text, numbers, booleans or null, in no order.
#[derive(Clone, Debug)]
pub struct Choices {
    values: Vec<Value>,
    positions: HashMap<Value, usize>,
}

/// JSON tools rewrite `1.0` as `1`, so numbers are compared by value.
pub(super) fn same_value(one: &Value, other: &Value) -> bool {
    match (one.as_f64(), other.as_f64()) {
        (Some(one), Some(other)) => one == other,
        _ => one == other,
    }
}

/// One form for values that are [the same](same_value).
fn key(value: &Value) -> Value {
    value.as_f64().map_or_else(|| value.clone(), |number| (number + 0.0).into())
}

/// A number, or the number that a text spells.
fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

impl Choices {
    pub(super) fn new(values: Vec<Value>) -> Result<Self, Flaw> {
        let mut positions = HashMap::with_capacity(values.len());
        for (position, value) in values.iter().enumerate() {
            if positions.insert(key(value), position).is_some() {
                return Err(Flaw::ListedTwice(value.clone().into()));
            }
        }
        Ok(Self { values, positions })
    }

    pub(super) fn single(value: Value) -> Self {
        Self { positions: [(key(&value), 0)].into(), values: vec![value] }
    }

    pub(super) fn position(&self, value: &Value) -> Option<usize> {
        if self.values.len() <= SCANNED {
            return self.values.iter().position(|choice| same_value(choice, value));
        }
        self.positions.get(&key(value)).copied()
    }

    /// The choice that a user means: `value` itself, else a number's text, else the only text that spells it.
    pub(super) fn meant_by(&self, value: &Value) -> Option<usize> {
        self.position(value).or_else(|| {
            let number = value.as_f64()?;
            self.position(&value.to_string().into()).or_else(|| {
                let mut alike = (0..self.len()).filter(|&at| as_number(&self.values[at]) == Some(number));
                alike.next().filter(|_| alike.next().is_none())
            })
        })
    }
}

impl Deref for Choices {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values
    }
}

impl PartialEq for Choices {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn short_and_long_lists_find_the_same_values() {
        for padding in [0, 2 * SCANNED] {
            let own = [json!(0), json!("3.10"), json!({"a": 1, "b": null}), json!("7"), json!("007")];
            let choices =
                Choices::new(own.into_iter().chain((100..100 + padding).map(Value::from)).collect());
            let choices = choices.unwrap();
            let sought =
                [json!(-0.0), json!(3.1), json!({"b": null, "a": 1}), json!(7), json!(7.0), json!("0")];
            assert_eq!(
                sought.each_ref().map(|v| choices.position(v)),
                [Some(0), None, Some(2), None, None, None]
            );
            assert_eq!(
                sought.each_ref().map(|v| choices.meant_by(v)),
                [Some(0), Some(1), Some(2), Some(3), None, None]
            );
        }
    }
}
