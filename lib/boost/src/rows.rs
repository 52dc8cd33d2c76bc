//! Labelled rows with what else training knows of them: weights, times, groups, and a loss's columns.

use muster_collective::Collective;

use crate::random::{Purpose, Stream};
use crate::{Dataset, Error, Role, Side, exact, weights};

/// Weights lie in this range or are 0, so that their products with gradients stay finite.
const WEIGHTS: std::ops::RangeInclusive<f64> = 1e-100..=1e100;

/// This rank's rows of a table.
#[derive(Clone)]
pub struct Rows {
    pub(crate) dataset: Dataset,
    /// As the table has them, unless all are 1. A user's loss may read more than their ratios.
    given_weights: Option<Vec<f64>>,
    /// As counts of rows, unless all are equal.
    weights: Option<Vec<f64>>,
    /// The number of each row's group, if some rows [belong together](crate::train::kin).
    kin: Option<Vec<u64>>,
    times: Option<Vec<f64>>,
    numbers: Vec<(String, Vec<f64>)>,
    /// A hash of each row's word.
    groups: Vec<(String, Vec<u64>)>,
}

impl Rows {
    /// Takes the `sides` that `dataset` was read with from `file`, and leaves out the rows of weight 0.
    pub fn new(
        dataset: Dataset,
        sides: &[Side],
        file: &str,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        let mut rows = Self {
            dataset,
            given_weights: None,
            weights: None,
            kin: None,
            times: None,
            numbers: Vec::new(),
            groups: Vec::new(),
        };
        for (index, Side { name, role }) in sides.iter().enumerate() {
            let (values, words) = rows.dataset.side(index);
            let (is_bad, wanted): (fn(f64) -> bool, _) = match role {
                Role::Weight => (
                    |weight| weight != 0.0 && !WEIGHTS.contains(&weight),
                    "a weight of 0, or from 1e-100 to 1e100",
                ),
                Role::Time => (f64::is_nan, "a time"),
                Role::Number => (f64::is_nan, "a number, as the loss uses it"),
                Role::Group => (|_| false, ""),
            };
            rows.refuse(&values, is_bad, collective).map_err(|(row, value)| {
                let found = if value.is_nan() { "nothing".to_owned() } else { format!("{value:?}") };
                Error::BadSide { file: file.to_owned(), row, column: name.clone(), found, wanted }
            })?;
            match role {
                Role::Weight => rows.given_weights = Some(values),
                Role::Time => rows.times = Some(values),
                Role::Number => rows.numbers.push((name.clone(), values)),
                Role::Group => {
                    let hashes = Vec::from_iter(
                        words
                            .iter()
                            .map(|(word, _)| Stream::new(0, Purpose::Groups).fork_by_text(word).bits(0)),
                    );
                    rows.groups.push((
                        name.clone(),
                        values
                            .iter()
                            .map(|&word| if word.is_nan() { 0 } else { hashes[word as usize] })
                            .collect(),
                    ));
                }
            }
        }
        if let Some(given) = &rows.given_weights {
            rows = rows.subset(|row| given[row] > 0.0);
            if !collective.any(rows.count() > 0) {
                return Err(Error::NoWeight { file: file.to_owned() });
            }
            rows.given_weights.take_if(|given| !collective.any(given.iter().any(|&weight| weight != 1.0)));
            rows.weights = rows.given_weights().and_then(|given| weights::in_rows(given, collective));
        }
        Ok(rows)
    }

    /// The same rows, in groups with these numbers.
    pub(crate) fn with_kin(self, numbers: Vec<u64>) -> Self {
        Self { kin: Some(numbers), ..self }
    }

    /// The rows that have a value of `feature`, with that as their time.
    pub(crate) fn timed_by(&self, feature: usize) -> Self {
        let mut times = vec![0.0; self.count()];
        self.dataset.gather(feature, self.dataset.handles(), &mut times);
        Self { times: Some(times.clone()), ..self.clone() }.subset(|row| !times[row].is_nan())
    }

    /// The same rows with other targets, one more feature, and their weights in another unit.
    pub(crate) fn recast(&self, targets: Vec<f64>, feature: &[f64], unit_weight: f64) -> Self {
        Self {
            dataset: self.dataset.clone().recast(targets, feature),
            given_weights: None,
            weights: self
                .weights()
                .map(|weights| weights.iter().map(|weight| weight / unit_weight).collect()),
            kin: self.kin.clone(),
            times: self.times.clone(),
            numbers: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// The first of all ranks' `values` that `is_bad`, after its row's number among those that have a target.
    pub(crate) fn refuse(
        &self,
        values: &[f64],
        is_bad: impl Fn(f64) -> bool,
        collective: &dyn Collective,
    ) -> Result<(), (u64, f64)> {
        let first = self.dataset.numbers_among_all(collective).0.start + 1;
        let own = (first..).zip(values.iter().copied()).find(|&(_, value)| is_bad(value));
        collective.gather(own).into_iter().flatten().next().map_or(Ok(()), Err)
    }

    /// The rows for which `keep` holds, which is given their positions.
    pub(crate) fn subset(&self, keep: impl Fn(usize) -> bool) -> Self {
        fn kept<T: Copy>(values: &[T], keep: &[bool]) -> Vec<T> {
            values.iter().zip(keep).filter(|(_, keep)| **keep).map(|(&value, _)| value).collect()
        }
        let keep = Vec::from_iter((0..self.count()).map(keep));
        Self {
            dataset: self.dataset.subset(|row| keep[row]),
            given_weights: self.given_weights.as_ref().map(|weights| kept(weights, &keep)),
            weights: self.weights.as_ref().map(|weights| kept(weights, &keep)),
            kin: self.kin.as_ref().map(|numbers| kept(numbers, &keep)),
            times: self.times.as_ref().map(|times| kept(times, &keep)),
            numbers: self.numbers.iter().map(|(name, values)| (name.clone(), kept(values, &keep))).collect(),
            groups: self.groups.iter().map(|(name, keys)| (name.clone(), kept(keys, &keep))).collect(),
        }
    }

    /// Frees the features, once they are binned and nothing else will need them.
    pub(crate) fn forget_features(&mut self) {
        self.dataset.forget_features();
    }

    /// A hash of all that a loss may see of a row besides its features and its target.
    pub(crate) fn hash_of_sides(&self, row: usize, hash: Stream) -> Stream {
        let floats =
            self.given_weights.iter().chain(&self.times).chain(self.numbers.iter().map(|(_, values)| values));
        floats
            .map(|values| values[row].to_bits())
            .chain(self.groups.iter().map(|(_, keys)| keys[row]))
            .fold(hash, Stream::fork)
    }

    /// How many there are on all ranks, which call it together.
    pub fn total(&self, collective: &dyn Collective) -> u64 {
        self.dataset.numbers_among_all(collective).1
    }

    /// Whether all ranks' targets are 0 or 1.
    pub(crate) fn is_binary(&self, collective: &dyn Collective) -> bool {
        !collective.any(self.targets().iter().any(|&target| target != 0.0 && target != 1.0))
    }

    pub(crate) fn count(&self) -> usize {
        self.targets().len()
    }

    pub(crate) fn targets(&self) -> &[f64] {
        self.dataset.targets()
    }

    pub(crate) fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub(crate) fn given_weights(&self) -> Option<&[f64]> {
        self.given_weights.as_deref()
    }

    pub(crate) fn kin(&self) -> Option<&[u64]> {
        self.kin.as_deref()
    }

    #[inline]
    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    pub(crate) fn mean_weight(&self, collective: &dyn Collective) -> f64 {
        self.weights().map_or(1.0, |weights| exact::mean(weights, collective))
    }

    pub(crate) fn times(&self) -> Option<&[f64]> {
        self.times.as_deref()
    }

    pub(crate) fn numbers(&self, column: &str) -> &[f64] {
        &self.numbers.iter().find(|(name, _)| name == column).expect("the loss's columns were read").1
    }

    pub(crate) fn group_keys(&self, column: &str) -> &[u64] {
        &self.groups.iter().find(|(name, _)| name == column).expect("the loss's groups were read").1
    }
}
