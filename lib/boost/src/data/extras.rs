//! What training knows of a row beside its features and its target: its weight, its time, and a loss's columns.

use muster_collective::Collective;

use super::columns::{Extra, Role};
use super::{Rows, weights};
use crate::Error;
use crate::random::{Purpose, Stream};

/// Weights lie in this range or are 0, so that their products with gradients stay finite.
const WEIGHTS: std::ops::RangeInclusive<f64> = 1e-100..=1e100;

impl Rows {
    /// Takes over the `extras` that were read from `file` after the target, and leaves out the rows of weight 0.
    pub(super) fn with_extras(
        mut self,
        extras: &[Extra],
        file: &str,
        collective: &dyn Collective,
    ) -> Result<Self, Error> {
        for (column, Extra { name, role }) in (self.features() + 1..).zip(extras) {
            let values =
                if *role == Role::AbsentWeight { vec![1.0; self.count()] } else { self.column(column) };
            let refuse = |is_bad: fn(f64) -> bool, wanted| match self.first_where(&values, is_bad, collective)
            {
                Some((row, value)) => {
                    Err(Error::BadCell { file: file.to_owned(), row, column: name.clone(), value, wanted })
                }
                None => Ok(()),
            };
            match role {
                Role::Weight | Role::AbsentWeight => {
                    let is_bad = |weight| weight != 0.0 && !WEIGHTS.contains(&weight);
                    refuse(is_bad, "a weight of 0, or from 1e-100 to 1e100")?;
                    self.given_weights = Some(values);
                }
                Role::Time => {
                    refuse(f64::is_nan, "a time")?;
                    self.times = Some(values);
                }
                Role::Number => {
                    refuse(f64::is_nan, "a number, as the loss uses it")?;
                    self.numbers.push((name.clone(), values));
                }
                Role::Group => {
                    let hash = |word: &str| Stream::new(0, Purpose::Groups).fork_by_text(word).bits(0);
                    let hashes = Vec::from_iter(self.table.words(column).iter().map(|(word, _)| hash(word)));
                    let key = |&word: &f64| if word.is_nan() { 0 } else { hashes[word as usize] };
                    self.groups.push((name.clone(), values.iter().map(key).collect()));
                }
            }
        }
        if let Some(given) = &self.given_weights {
            self = self.subset(|row| given[row] > 0.0);
            if !collective.any(self.count() > 0) {
                return Err(Error::NoWeight { file: file.to_owned() });
            }
            self.given_weights.take_if(|given| !collective.any(given.iter().any(|&weight| weight != 1.0)));
            self.weights = self.given_weights.as_ref().and_then(|given| weights::in_rows(given, collective));
        }
        Ok(self)
    }

    /// The first of all ranks' `values` that `is_bad`, after its row's number among those that have a target.
    pub fn first_where(
        &self,
        values: &[f64],
        is_bad: impl Fn(f64) -> bool,
        collective: &dyn Collective,
    ) -> Option<(u64, f64)> {
        let first = self.numbers_among_all(collective).start + 1;
        let own = (first..).zip(values.iter().copied()).find(|&(_, value)| is_bad(value));
        collective.gather(own).into_iter().flatten().next()
    }

    /// A hash of all that a loss may see of a row besides its features and its target.
    pub fn hash_of_extras(&self, row: usize, hash: Stream) -> Stream {
        let floats =
            self.given_weights.iter().chain(&self.times).chain(self.numbers.iter().map(|(_, values)| values));
        floats
            .map(|values| values[row].to_bits())
            .chain(self.groups.iter().map(|(_, keys)| keys[row]))
            .fold(hash, Stream::fork)
    }

    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    pub fn numbers(&self, column: &str) -> &[f64] {
        &self.numbers.iter().find(|(name, _)| name == column).expect("the loss's columns were read").1
    }

    pub fn group_keys(&self, column: &str) -> &[u64] {
        &self.groups.iter().find(|(name, _)| name == column).expect("the loss's groups were read").1
    }
}
