//! All that a file holds: picking from it, converting it, and comparing it with another's.

use std::collections::{HashMap, HashSet};

use muster_formats::spelling;
use serde::Serialize;

use crate::{Array, Codec, Difference, Dtype, Error, Storage, Structured, Tolerance, npy};

/// The name of the one tensor of a `.npy` or CSV file.
pub const LONE_NAME: &str = "x";

/// An array of strings, dates or Python's objects, which is no tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NonTensor {
    /// Its name in its file.
    pub name: String,
    /// Its type as NumPy writes it, such as `<U12`.
    pub code: String,
    /// Its length along each axis.
    pub shape: Vec<usize>,
    /// Its values, as they are stored.
    pub bytes: Vec<u8>,
}

/// All that a file holds.
#[derive(Default)]
pub struct Contents<'a> {
    /// Its tensors, in their order.
    pub arrays: Vec<Array<'a>>,
    /// Whatever else NumPy put there.
    pub others: Vec<NonTensor>,
}

impl<'a> Contents<'a> {
    /// Those of a `.npy` file that is called `name`. Each field of a structured array is an array of its own.
    pub(crate) fn of_npy(name: &str, file: &'a [u8]) -> Result<Self, Error> {
        let mut contents = Self::default();
        let name = name.to_owned();
        if let Some(structured) = Structured::of(file)? {
            for field in &structured.fields {
                let name =
                    if name.is_empty() { field.name.clone() } else { format!("{name}.{}", field.name) };
                let shape = [&structured.shape[..], &field.shape].concat();
                let bytes = structured.gather(field);
                match field.storage {
                    Storage::Numbers(dtype) => {
                        contents.arrays.push(Array { name, dtype, shape, bytes: bytes.into() })
                    }
                    _ => contents.others.push(NonTensor { name, code: field.code.clone(), shape, bytes }),
                }
            }
            return Ok(contents);
        }
        let header = npy::Header::of(file)?;
        match header.code().filter(|code| !name.is_empty() && code.contains(['U', 'S', 'O', 'M', 'm'])) {
            Some(code) => {
                let bytes = file[header.start..].to_vec();
                contents.others.push(NonTensor { name, code: code.into(), shape: header.shape, bytes });
            }
            None => contents.arrays.push(Array { name, ..Array::within(file, npy::describe(file)?) }),
        }
        Ok(contents)
    }

    /// Keeps only what has one of `names`, which must all be there.
    pub fn select(&mut self, names: &[String]) -> Result<(), Error> {
        let own = || {
            self.arrays.iter().map(|array| &*array.name).chain(self.others.iter().map(|other| &*other.name))
        };
        let known: HashSet<&str> = own().collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name.as_str())) {
            return Err(Error::UnknownTensor { name: name.clone(), advice: spelling::advice(name, own()) });
        }
        let wanted: HashSet<&String> = names.iter().collect();
        self.arrays.retain(|array| wanted.contains(&array.name));
        self.others.retain(|other| wanted.contains(&other.name));
        Ok(())
    }

    /// [Casts](Array::cast) all tensors. Where floats go to another type of floats, the integers beside them that it
    /// would round keep their own, and are shown to `spared` with the first such value.
    pub fn cast(&mut self, dtype: Dtype, mut spared: impl FnMut(&Array, &str)) -> Result<(), Error> {
        let is_float = |dtype| Codec::of(dtype).is_ok_and(|codec| codec.is_float);
        let spares_integers = is_float(dtype) && self.arrays.iter().any(|array| is_float(array.dtype));
        for array in self.arrays.iter_mut().filter(|array| array.dtype != dtype) {
            match array.cast(dtype) {
                Err(Error::Value { number, .. }) if spares_integers && !is_float(array.dtype) => {
                    spared(array, &number)
                }
                cast => *array = cast?,
            }
        }
        Ok(())
    }

    /// How each of the `expected` differs from its namesake here, and then what is only here.
    pub fn compare(&self, expected: &Self, tolerance: Tolerance) -> Result<Vec<Comparison>, Error> {
        let pairs = match (&self.arrays[..], &expected.arrays[..]) {
            ([one], [other]) if one.name == LONE_NAME || other.name == LONE_NAME => {
                vec![(Some(one), Some(other))]
            }
            (found, expected) => paired(found, expected, |array| &array.name),
        };
        let mut all = Vec::new();
        for (found, expected) in pairs {
            let outcome = match found.zip(expected).filter(|(found, expected)| found.shape == expected.shape)
            {
                Some((found, expected)) => Outcome::Values(Difference::between(found, expected, tolerance)?),
                None => Outcome::Unmatched {
                    found: found.map(Array::description),
                    expected: expected.map(Array::description),
                },
            };
            let name = expected.or(found).expect("a pair has one side").name.clone();
            let equal = matches!(outcome, Outcome::Values(Difference { differing: 0, .. }));
            all.push(Comparison { name, equal, outcome: Some(outcome) });
        }
        // No other format can hold these, so they count only where both files have them.
        for pair in paired(&self.others, &expected.others, |other| &other.name) {
            if let (Some(found), Some(expected)) = pair {
                all.push(Comparison { name: found.name.clone(), equal: found == expected, outcome: None });
            }
        }
        Ok(all)
    }
}

/// How two arrays of one name compare.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Comparison {
    pub name: String,
    pub equal: bool,
    /// `None` for what is no tensor.
    #[serde(flatten)]
    pub outcome: Option<Outcome>,
}

/// How two tensors differ: in their values, or else in their [descriptions](Array::description).
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Outcome {
    Values(Difference),
    Unmatched { found: Option<String>, expected: Option<String> },
}

/// Each of the `expected` with its namesake among those `found`, and then those that only were found.
fn paired<'a, T>(
    found: &'a [T],
    expected: &'a [T],
    name: fn(&T) -> &str,
) -> Vec<(Option<&'a T>, Option<&'a T>)> {
    let mut unpaired: HashMap<&str, &T> = found.iter().map(|one| (name(one), one)).collect();
    let mut pairs = Vec::from_iter(expected.iter().map(|other| (unpaired.remove(name(other)), Some(other))));
    pairs.extend(found.iter().filter(|one| unpaired.contains_key(name(one))).map(|one| (Some(one), None)));
    pairs
}
