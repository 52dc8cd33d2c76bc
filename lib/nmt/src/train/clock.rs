//! Time in training, counted in updates, labels or epochs.

use std::str::FromStr;

use muster_formats::spelling::excerpt;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::corpus::Place;

/// How far training has come, over all ranks and runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// Updates that were applied.
    pub updates: u64,
    /// Their target tokens, `</s>` included.
    pub labels: u64,
    /// Where the next batch starts.
    pub place: Place,
}

/// What training is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Unit {
    Updates,
    Labels,
    Epochs,
}

/// A stretch of training, such as `10Ku`. One of length 0 never passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Period {
    pub length: u64,
    pub unit: Unit,
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        use Unit::*;
        let units = [('u', Updates), ('t', Labels), ('e', Epochs), ('U', Updates), ('E', Epochs)];
        let (rest, unit) = cut_suffix(text.trim(), units, Updates);
        let (number, scale) =
            cut_suffix(rest, [('k', 1e3), ('K', 1e3), ('M', 1e6), ('G', 1e9), ('T', 1e12)], 1.0);
        let length = number.parse().map(|number: f64| number * scale).ok();
        let length = length.filter(|length| {
            (0.0..1e18).contains(length) && (length - length.round()).abs() <= length * 1e-12
        });
        Ok(Self { length: length.ok_or_else(|| Error::Period(excerpt(text).into()))?.round() as u64, unit })
    }
}

fn cut_suffix<T: Copy, const N: usize>(text: &str, meanings: [(char, T); N], otherwise: T) -> (&str, T) {
    let cut = |(letter, meaning)| Some((text.strip_suffix(letter)?, meaning));
    meanings.into_iter().find_map(cut).unwrap_or((text, otherwise))
}

impl Period {
    pub(super) fn read(self, clock: &Clock) -> u64 {
        match self.unit {
            Unit::Updates => clock.updates,
            Unit::Labels => clock.labels,
            Unit::Epochs => clock.place.epochs,
        }
    }

    /// This limit, where an epoch is `epoch` long. Marian stops once it is past a count of epochs, not at it.
    pub(crate) fn in_logical(self, epoch: Self) -> Self {
        if self.unit != Unit::Epochs || self.length == 0 {
            return self;
        }
        let length =
            self.length.saturating_mul(epoch.length).saturating_add((epoch.unit != Unit::Epochs).into());
        Self { length, unit: epoch.unit }
    }

    /// Whether training has lasted this long.
    pub(super) fn is_over(self, clock: &Clock) -> bool {
        self.length > 0 && self.read(clock) >= self.length
    }

    /// How much of it has passed, where an epoch has so many `pairs`.
    pub(super) fn share_passed(self, clock: &Clock, pairs: u64) -> f64 {
        let begun = if self.unit == Unit::Epochs { clock.place.pairs as f64 / pairs as f64 } else { 0.0 };
        if self.length == 0 { 0.0 } else { (self.read(clock) as f64 + begun) / self.length as f64 }
    }

    /// Whether a multiple of it was crossed.
    pub(super) fn recurs_between(self, before: &Clock, after: &Clock) -> bool {
        self.length > 0 && self.read(before) / self.length != self.read(after) / self.length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_are_read_as_marian_writes_them() {
        let read = |text: &str| text.parse().map(|Period { length, unit }| (length, unit)).ok();
        assert_eq!(read("300Ku"), Some((300_000, Unit::Updates)));
        assert_eq!(read("1.1Mt"), Some((1_100_000, Unit::Labels)));
        assert_eq!(read("10e"), Some((10, Unit::Epochs)));
        assert_eq!(read("16000"), Some((16_000, Unit::Updates)));
        assert!(["", "u", "-1u", "0.5e", "nan", "10x"].into_iter().all(|text| read(text).is_none()));
    }
}
