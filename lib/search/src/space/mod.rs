//! The parameters of a study, and the coordinates in which samplers see them.

mod change;
mod choices;
mod range;
mod shorthand;
mod written;

use std::collections::{BTreeMap, HashMap};

use muster_formats::spelling;
use rand::RngExt;
use serde_json::{Map, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Error;
pub use choices::Choices;
pub use range::Range;

/// A generator whose stream is fixed across releases and machines.
pub(crate) type Random = rand_pcg::Pcg64Mcg;

/// A trial's parameters by name. One whose condition does not hold is absent.
pub type Params = Map<String, Value>;

/// One coordinate per parameter: a number's place between 0 and 1, or a choice's index.
/// An inactive parameter is NaN.
pub type Point = Vec<f64>;

/// The values that one parameter may take.
#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    /// Floats or integers.
    Range(Range),
    /// Listed values.
    Choices(Choices),
}

/// A parameter is active only while an earlier one has one of these values.
#[derive(Clone, Debug, PartialEq)]
struct Condition {
    parent: usize,
    values: Vec<Value>,
    /// In rising order.
    coordinates: Vec<f64>,
}

/// A named axis of the space.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// The name in configs, trial lines and `{name}`.
    pub name: String,
    /// Its values.
    pub domain: Domain,
    /// The user's guess at a good value.
    pub default: Option<Value>,
    conditions: Vec<Condition>,
    /// By a number as JSON prints it, how it was typed, if that differs.
    typed: BTreeMap<String, String>,
}

/// Checked parameters, each after those that it depends on. It is read and written in the config's form.
#[derive(Clone, Debug)]
pub struct Space {
    parameters: Vec<Parameter>,
    /// By name, each parameter's place.
    axes: HashMap<String, usize>,
}

impl PartialEq for Space {
    fn eq(&self, other: &Self) -> bool {
        self.parameters == other.parameters
    }
}

/// Identifies a point whatever the order of its names or the spelling of its numbers. Studies store it.
pub fn fingerprint(params: &Params) -> u64 {
    let of_entry = |(name, value): (&String, &Value)| {
        let seed = xxh3_64(name.as_bytes());
        match value.as_f64() {
            Some(number) => xxh3_64_with_seed(&(number + 0.0).to_le_bytes(), seed),
            None => xxh3_64_with_seed(value.to_string().as_bytes(), !seed),
        }
    };
    params.iter().map(of_entry).fold(0, u64::wrapping_add)
}

impl Domain {
    /// How many values there are; `None` for a continuum.
    pub(crate) fn count(&self) -> Option<u64> {
        match self {
            Self::Range(range) => range.count(),
            Self::Choices(choices) => Some(choices.len() as u64),
        }
    }

    /// The coordinate of `value`, if the domain holds it.
    pub fn coordinate_of(&self, value: &Value) -> Option<f64> {
        match self {
            Self::Range(range) => {
                value.as_f64().filter(|&number| range.contains(number)).map(|n| range.unit_of(n))
            }
            Self::Choices(choices) => choices.position(value).map(|index| index as f64),
        }
    }

    /// The value at a coordinate.
    pub(crate) fn value_at(&self, coordinate: f64) -> Value {
        match self {
            Self::Range(range) => range.json(range.value_at(coordinate)),
            Self::Choices(choices) => choices[coordinate as usize].clone(),
        }
    }

    /// The coordinate that a uniform draw from 0 to 1 stands for.
    pub fn coordinate_at(&self, share: f64) -> f64 {
        match self {
            Self::Range(range) => range.snap(share),
            Self::Choices(choices) => (share * choices.len() as f64).floor().min(choices.len() as f64 - 1.0),
        }
    }

    /// The coordinate of a value that a user gave, and the value in the domain's own spelling: 3 for 3.0.
    fn respell(&self, value: &Value) -> Option<(f64, Value)> {
        match self {
            Self::Range(range) => Some((self.coordinate_of(value)?, range.json(value.as_f64()?))),
            Self::Choices(choices) => {
                choices.meant_by(value).map(|index| (index as f64, choices[index].clone()))
            }
        }
    }

    /// The value that a text on a command line stands for.
    fn meant_by(&self, text: &str) -> Option<Value> {
        let found = self.respell(&text.into()).or_else(|| self.respell(&serde_json::from_str(text).ok()?));
        found.map(|(_, value)| value)
    }
}

impl Parameter {
    /// The coordinate of its default.
    pub(crate) fn guess(&self) -> Option<f64> {
        self.domain.coordinate_of(self.default.as_ref()?)
    }

    /// Whether its conditions hold, given the coordinates before its own.
    pub(crate) fn is_active(&self, point: &[f64]) -> bool {
        self.conditions.iter().all(|Condition { parent, coordinates, .. }| {
            coordinates.binary_search_by(|wanted| wanted.total_cmp(&point[*parent])).is_ok()
        })
    }
}

impl Space {
    /// The parameters, in the order of a point's coordinates.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// Every parameter's name.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.parameters.iter().map(|parameter| parameter.name.as_str())
    }

    /// The parameter of this name.
    pub fn find(&self, name: &str) -> Option<&Parameter> {
        self.axes.get(name).map(|&axis| &self.parameters[axis])
    }

    /// The numbers in `params` that were typed otherwise than JSON prints them, as they were typed.
    pub fn as_typed(&self, params: &Params) -> Params {
        let typed = |Parameter { name, typed, .. }: &Parameter| {
            Some((name.clone(), typed.get(&params.get(name)?.to_string())?.as_str().into()))
        };
        self.parameters.iter().filter(|parameter| !parameter.typed.is_empty()).filter_map(typed).collect()
    }

    /// Builds a point in order, asking for the coordinate of each parameter that turns out active.
    pub fn point_from(&self, mut coordinate: impl FnMut(usize, &Domain) -> f64) -> Point {
        let mut point = Point::with_capacity(self.parameters.len());
        for (axis, parameter) in self.parameters.iter().enumerate() {
            let is_active = parameter.is_active(&point);
            point.push(if is_active { coordinate(axis, &parameter.domain) } else { f64::NAN });
        }
        point
    }

    pub(crate) fn random_point(&self, random: &mut Random) -> Point {
        self.point_from(|_, domain| domain.coordinate_at(random.random()))
    }

    /// The coordinates of `params`, or `None` if a value is outside the space. A missing one counts as inactive.
    pub fn encode(&self, params: &Params) -> Option<Point> {
        let coordinate = |parameter: &Parameter| match params.get(&parameter.name) {
            Some(value) => parameter.domain.coordinate_of(value),
            None => Some(f64::NAN),
        };
        self.parameters.iter().map(coordinate).collect()
    }

    /// The values at a point.
    pub fn decode(&self, point: &[f64]) -> Params {
        let active = self.parameters.iter().zip(point).filter(|(_, coordinate)| !coordinate.is_nan());
        // A default comes back as it was given, without the rounding of the way through its coordinate.
        let value = |parameter: &Parameter, at: f64| match &parameter.default {
            Some(default) if parameter.guess() == Some(at) => default.clone(),
            _ => parameter.domain.value_at(at),
        };
        active.map(|(parameter, &at)| (parameter.name.clone(), value(parameter, at))).collect()
    }

    /// Checks a point that a user gave, and returns it in the space's own order and spelling, less inactive values.
    pub fn admit(&self, params: &Params) -> Result<Params, Error> {
        self.admit_without(params, |_| false)
    }

    /// Like [`Space::admit`], but the parameters that `may_lack` names need no value.
    pub fn admit_without(&self, params: &Params, may_lack: impl Fn(&str) -> bool) -> Result<Params, Error> {
        if let Some(name) = params.keys().find(|name| self.find(name).is_none()) {
            return Err(Error::UnknownParameter {
                name: name.clone(),
                advice: spelling::advice(name, self.names()),
            });
        }
        let (mut point, mut admitted) = (Point::new(), Params::new());
        for parameter @ Parameter { name, domain, .. } in &self.parameters {
            if !parameter.is_active(&point) || (!params.contains_key(name) && may_lack(name)) {
                point.push(f64::NAN);
                continue;
            }
            let Some(value) = params.get(name) else {
                return Err(Error::NoValue { name: name.clone(), allowed: domain.to_string() });
            };
            let Some((coordinate, value)) = domain.respell(value) else {
                let value = value.clone().into();
                return Err(Error::Outside { name: name.clone(), value, allowed: domain.to_string() });
            };
            point.push(coordinate);
            admitted.insert(name.clone(), value);
        }
        Ok(admitted)
    }

    /// `params` with the `values` of those parameters that are active in it and that it lacks.
    pub fn completed(&self, params: &Params, values: &Params) -> Params {
        let (mut point, mut completed) = (Point::new(), params.clone());
        for parameter @ Parameter { name, domain, .. } in &self.parameters {
            if let Some(value) = values.get(name).filter(|_| parameter.is_active(&point)) {
                completed.entry(name).or_insert_with(|| value.clone());
            }
            point.push(completed.get(name).and_then(|value| domain.coordinate_of(value)).unwrap_or(f64::NAN));
        }
        completed
    }

    /// Reads `NAME=VALUE`, as it is typed on a command line.
    pub fn setting(&self, text: &str) -> Result<(String, Value), Error> {
        let (name, typed) = text.split_once('=').ok_or_else(|| Error::Setting(text.to_owned()))?;
        let (name, typed) = (name.trim().to_owned(), typed.trim());
        let Some(Parameter { domain, .. }) = self.find(&name) else {
            return Err(Error::UnknownParameter { advice: spelling::advice(&name, self.names()), name });
        };
        match domain.meant_by(typed) {
            Some(value) => Ok((name, value)),
            None => Err(Error::Outside { name, value: Box::new(typed.into()), allowed: domain.to_string() }),
        }
    }

    /// Every point of a finite space, once. A continuous parameter contributes its two ends.
    pub fn grid(&self) -> impl Iterator<Item = Params> {
        let count = |domain: &Domain| domain.count().unwrap_or(2);
        let mut indices = Some(vec![0_u64; self.parameters.len()]);
        std::iter::from_fn(move || {
            let current = indices.as_mut()?;
            let point = self.point_from(|axis, domain| match domain {
                Domain::Range(range) if range.count().is_some() => range.unit_of(range.nth(current[axis])),
                _ => current[axis] as f64,
            });
            let turns = |&axis: &usize| {
                !point[axis].is_nan() && current[axis] + 1 < count(&self.parameters[axis].domain)
            };
            match (0..point.len()).rev().find(turns) {
                Some(axis) => {
                    current[axis] += 1;
                    current[axis + 1..].fill(0);
                }
                None => indices = None,
            }
            Some(self.decode(&point))
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;
    use std::collections::HashSet;

    pub(crate) fn space(value: Value) -> Space {
        serde_json::from_value(value).unwrap()
    }

    pub(crate) fn params(value: Value) -> Params {
        serde_json::from_value(value).unwrap()
    }

    fn conditional() -> Space {
        space(json!({
            "momentum": {"type": "float", "low": 0, "high": 1, "step": 0.5, "when": {"optimizer": "sgd"}},
            "optimizer": {"type": "categorical", "choices": ["sgd", "adam"]},
            "layers": {"type": "int", "low": 1, "high": 2},
        }))
    }

    #[test]
    fn the_grid_holds_each_point_once() {
        let points: Vec<u64> = conditional().grid().map(|params| fingerprint(&params)).collect();
        assert_eq!(points.len(), (3 + 1) * 2);
        assert_eq!(points.iter().collect::<HashSet<_>>().len(), points.len());
    }

    #[test]
    fn a_fingerprint_ignores_order_and_number_spelling_only() {
        let of = |value| fingerprint(&params(value));
        assert_eq!(of(json!({"a": 1, "b": "x"})), of(json!({"b": "x", "a": 1.0})));
        assert_ne!(of(json!({"a": 1, "b": 2})), of(json!({"a": 2, "b": 1})));
        assert_ne!(of(json!({"a": 1})), of(json!({"a": "1"})));
    }

    #[test]
    fn a_given_point_is_respelt_or_refused_by_name() {
        let admit = |value| {
            conditional()
                .admit(&params(value))
                .map(|params| Value::Object(params).to_string())
                .map_err(|error| error.to_string())
        };
        assert_eq!(
            admit(json!({"layers": 2.0, "optimizer": "adam", "momentum": 1})).unwrap(),
            r#"{"optimizer":"adam","layers":2}"#
        );
        assert!(admit(json!({"layers": 3, "optimizer": "adam"})).unwrap_err().contains("\"layers\" is 3"));
        assert!(
            admit(json!({"layers": 1, "optimizer": "sgd"}))
                .unwrap_err()
                .contains("\"momentum\" has no value")
        );
        assert!(admit(json!({"layer": 1})).unwrap_err().contains("did you mean \"layers\""));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn decoded_values_are_in_bounds_and_on_their_steps(
            low in 1_i64..1000, width in 0_i64..1000, step in 1_i64..9, share in 0.0..=1.0_f64,
        ) {
            let high = low + width;
            let space = space(json!({
                "stepped": {"type": "int", "low": -low, "high": high, "step": step},
                "log_int": {"type": "int", "low": low, "high": high, "log": true},
                "log": {"type": "float", "low": low as f64 / 7e9, "high": high, "log": true},
                "tenths": {"type": "float", "low": low as f64 / 10.0, "high": high as f64 / 10.0, "step": 0.1},
            }));
            let point = space.point_from(|_, domain| domain.coordinate_at(share));
            let values = space.decode(&point);
            prop_assert_eq!(&space.admit(&values).unwrap(), &values);
            prop_assert_eq!((values["stepped"].as_i64().unwrap() + low) % step, 0);
            prop_assert!(values["tenths"].to_string().split('.').nth(1).unwrap().len() == 1);
            for (before, after) in point.iter().zip(space.encode(&values).unwrap()) {
                prop_assert!((before - after).abs() < 1e-9);
            }
        }
    }
}
