//! One space against another: how they differ, and narrowing around a point.

use std::collections::HashSet;

use serde_json::Value;

use super::choices::same_value;
use crate::{Choices, Domain, Error, Parameter, Params, Range, Space};

/// The share of each numeric range that [`Space::around`] keeps on either side of the point.
const NEIGHBOURHOOD: f64 = 0.125;

impl Space {
    /// A parameter's values and conditions, in words that do not depend on the order of either.
    fn describe(&self, parameter: &Parameter) -> String {
        let sorted = |values: &[Value]| {
            let text = |value: &Value| value.as_f64().map_or_else(|| value.to_string(), |n| n.to_string());
            let mut texts: Vec<String> = values.iter().map(text).collect();
            texts.sort();
            format!("[{}]", texts.join(","))
        };
        let mut conditions: Vec<String> = (parameter.conditions.iter())
            .map(|condition| {
                format!(" if {} in {}", self.parameters[condition.parent].name, sorted(&condition.values))
            })
            .collect();
        conditions.sort();
        match &parameter.domain {
            Domain::Choices(choices) => sorted(choices) + &conditions.concat(),
            range => range.to_string() + &conditions.concat(),
        }
    }

    /// How this space, a study's, differs from the one `offered`, a sentence for each parameter.
    pub fn differences(&self, offered: &Self) -> Vec<String> {
        let added = offered.names().filter(|name| self.find(name).is_none());
        let describe =
            |space: &Self, name| space.find(name).map_or("absent".to_owned(), |found| space.describe(found));
        let compare = |name| {
            let (stored, offered) = (describe(self, name), describe(offered, name));
            (stored != offered).then(|| format!("{name:?} is {stored} in the study, but {offered} here"))
        };
        self.names().chain(added).filter_map(compare).collect()
    }

    /// Checks that this space may take the place of a study's, whose trials must keep their columns.
    pub fn check_keeps(&self, earlier: &Self) -> Result<(), Error> {
        earlier
            .names()
            .find(|name| self.find(name).is_none())
            .map_or(Ok(()), |name| Err(Error::Dropped(name.into())))
    }

    /// What has changed since `earlier`, a sentence for each parameter.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let describe = |space: &Self, parameter: &Parameter| {
            let default = parameter.default.as_ref().map(|value| format!(" with default {value}"));
            space.describe(parameter) + &default.unwrap_or_default()
        };
        let compare = |parameter @ Parameter { name, .. }: &Parameter| {
            let now = describe(self, parameter);
            match earlier.find(name).map(|former| describe(earlier, former)) {
                Some(before) => (before != now).then(|| format!("{name} was {before}, and is now {now}")),
                None => Some(format!("{name} is new: {now}")),
            }
        };
        self.parameters.iter().filter_map(compare).collect()
    }

    /// A smaller space around `best`. A choice on which `best` agrees with `baseline` is fixed.
    pub fn around(&self, best: &Params, baseline: Option<&Params>) -> Self {
        let parents: HashSet<usize> =
            self.parameters.iter().flat_map(|p| &p.conditions).map(|c| c.parent).collect();
        let mut narrowed = self.clone();
        for (axis, Parameter { name, domain, default, .. }) in narrowed.parameters.iter_mut().enumerate() {
            // The best point is a better guess than any default.
            *default = None;
            // Conditions refer to their parents' coordinates, so parents stay as they are.
            let Some(value) = best.get(name).filter(|_| !parents.contains(&axis)) else { continue };
            let original = baseline.and_then(|baseline| baseline.get(name));
            match (&*domain, value.as_f64()) {
                (Domain::Range(range), Some(centre)) => {
                    let edge = |offset: f64| range.value_at(range.unit_of(centre) + offset);
                    let (low, high) = (edge(-NEIGHBOURHOOD).min(centre), edge(NEIGHBOURHOOD).max(centre));
                    *domain = Domain::Range(Range { low, high, ..range.clone() });
                }
                _ if original.is_some_and(|kept| same_value(kept, value)) => {
                    *domain = Domain::Choices(Choices::single(value.clone()));
                }
                _ => {}
            }
        }
        narrowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::tests::params;
    use serde_json::json;

    fn space(entries: &[&str]) -> Space {
        Space::from_shorthand(entries).unwrap()
    }

    #[test]
    fn order_is_no_difference_but_a_bound_is() {
        let stored = space(&["x=0..9", "c=a,b"]);
        assert!(stored.differences(&space(&["c=b,a", "x=0..9"])).is_empty());
        assert_eq!(
            stored.differences(&space(&["c=a,b", "x=0..8", "y=1,2"])),
            ["\"x\" is 0..9 in the study, but 0..8 here", "\"y\" is absent in the study, but [1,2] here"]
        );
    }

    #[test]
    fn changes_are_told_and_no_parameter_is_dropped() {
        let (stored, changed) =
            (space(&["x=0..9", "c=a,b"]), space(&["x=1..5 default 2", "c=b,a", "y=0..2"]));
        assert_eq!(
            changed.changes_since(&stored),
            ["x was 0..9, and is now 1..5 with default 2", "y is new: 0..2"]
        );
        changed.check_keeps(&stored).unwrap();
        assert!(stored.check_keeps(&changed).unwrap_err().to_string().contains("\"y\" would be dropped"));
    }

    #[test]
    fn narrowing_keeps_a_layer_that_was_left_as_in_the_baseline() {
        let (best, baseline) =
            (json!({"x": 1.0, "a": "fp32", "b": "int8"}), json!({"a": "fp32", "b": "fp32"}));
        let narrowed = space(&["x=0.0..16", "a=fp32,int8", "b=fp32,int8"])
            .around(&params(best), Some(&params(baseline)));
        assert_eq!(narrowed, space(&["x=0.0..3", "a=fp32", "b=fp32,int8"]));
    }
}
