//! How a column's values go from row to row, over all ranks.

use muster_collective::Collective;
use serde::{Deserialize, Serialize};

use super::Rows;

/// Nearly every column shows within this many rows that it is ordinary.
const BLOCK_ROWS: usize = 256;

/// How a column goes over some consecutive rows. Once it has gone both ways, its other rows are not looked at.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sortedness {
    pub first: f64,
    pub last: f64,
    /// Whether it ever goes up, goes down and stays level. To or from a missing cell, it goes both ways.
    rises: bool,
    falls: bool,
    rests: bool,
    is_whole: bool,
}

impl Sortedness {
    /// That of each feature, and then that of the target.
    pub fn agree(rows: &Rows, collective: &dyn Collective) -> Vec<Self> {
        let of_feature = |feature| {
            Self::of(rows.handles.chunks(BLOCK_ROWS).map(|block| rows.whole_values(feature, block)))
        };
        let of_target = Self::of(rows.targets.chunks(BLOCK_ROWS).map(<[f64]>::to_vec));
        let all = collective.gather(Vec::from_iter((0..rows.features()).map(of_feature).chain([of_target])));
        let whole = |column: usize| all.iter().filter_map(|rank| rank[column]).reduce(Self::then);
        (0..=rows.features()).map(|column| whole(column).expect("some rank has rows")).collect()
    }

    /// `None` if this rank has no rows.
    fn of(blocks: impl Iterator<Item = Vec<f64>>) -> Option<Self> {
        let mut found = None::<Self>;
        for values in blocks {
            found = found.into_iter().chain(values.into_iter().map(Self::single)).reduce(Self::then);
            if found.is_some_and(|found| found.rises && found.falls) {
                break;
            }
        }
        found
    }

    fn single(value: f64) -> Self {
        Self {
            first: value,
            last: value,
            rises: false,
            falls: false,
            rests: false,
            is_whole: value.fract() == 0.0,
        }
    }

    fn then(self, next: Self) -> Self {
        let is_broken = self.last.is_nan() != next.first.is_nan();
        Self {
            first: self.first,
            last: next.last,
            rises: self.rises || next.rises || is_broken || self.last < next.first,
            falls: self.falls || next.falls || is_broken || self.last > next.first,
            rests: self.rests || next.rests || self.last == next.first,
            is_whole: self.is_whole && next.is_whole,
        }
    }

    pub fn is_constant(self) -> bool {
        !self.rises && !self.falls
    }

    /// Whether it goes one way only.
    pub fn is_sorted(self) -> bool {
        self.rises != self.falls
    }

    /// Whether it is sorted whole numbers that all differ.
    pub fn is_serial(self) -> bool {
        self.is_sorted() && !self.rests && self.is_whole
    }
}
