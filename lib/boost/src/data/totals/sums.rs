//! Whether some cells of a column are the sums of the others.

use muster_collective::Collective;

use crate::exact;

/// How far a sum may be off, as a share of it: by the rounding of floats, and by that of what a spreadsheet shows.
const EXACT: f64 = 1e-6;
const NEAR: f64 = 1e-2;
/// Subtotals add up to the other rows once for each of their levels.
const MOST_LEVELS: f64 = 4.0;
/// Fewer rows than this may add up to another by chance.
pub const TELLING_ROWS: f64 = 8.0;
/// A series that doubles adds up to its next value too, so a sum without a label must stand out by more.
const MORE_THAN_DOUBLE: f64 = 2.1;
pub const TOWERING: f64 = 3.0;
/// No group of true rows is this much larger than all others, and also adds up to them.
const DWARFING: f64 = 10.0;

/// The finite values among some cells.
#[derive(Clone, Copy, Debug)]
pub struct Sums {
    pub count: f64,
    sum: f64,
    least: f64,
    greatest: f64,
}

/// How well some cells sum up the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    None,
    Near,
    Exact,
}

impl Sums {
    pub const NONE: Self = Self { count: 0.0, sum: 0.0, least: f64::INFINITY, greatest: f64::NEG_INFINITY };

    /// Of all ranks' values, however they are divided.
    pub fn agree(values: impl Iterator<Item = f64>, collective: &dyn Collective) -> Self {
        let values = Vec::from_iter(values.filter(|value| value.is_finite()));
        let own = values.iter().fold(Self::NONE, |sums, &value| sums.with(value));
        let parts = collective.gather((own.count, own.least, own.greatest)).into_iter();
        let all = parts.fold(Self::NONE, |all, (count, least, greatest)| {
            all.and(Self { count, sum: 0.0, least, greatest })
        });
        if all.count == 0.0 { all } else { Self { sum: all.count * exact::mean(&values, collective), ..all } }
    }

    pub fn with(self, value: f64) -> Self {
        self.and(Self { count: 1.0, sum: value, least: value, greatest: value })
    }

    pub fn and(self, other: Self) -> Self {
        let (least, greatest) = (self.least.min(other.least), self.greatest.max(other.greatest));
        Self { count: self.count + other.count, sum: self.sum + other.sum, least, greatest }
    }

    fn largest(self) -> f64 {
        self.greatest.max(-self.least).max(0.0)
    }

    /// Whether the largest of these is at least `factor` times the size of any of the `rest`.
    pub fn towers(self, rest: Self, factor: f64) -> bool {
        self.largest() > 0.0 && self.largest() >= factor * rest.largest()
    }

    /// Whether they are one cell, or differ. Cells that are all alike are the level of some group.
    fn are_varied(self) -> bool {
        self.count == 1.0 || self.least < self.greatest
    }

    pub fn fit(self, rest: Self) -> Match {
        let levels = (self.sum / rest.sum).round();
        let error = (self.sum / (levels * rest.sum) - 1.0).abs();
        let is_possible =
            (1.0..=MOST_LEVELS.min(self.count)).contains(&levels) && 2.0 * self.count <= levels * rest.count;
        // Small counts add up by chance, but fractions do not.
        let is_large = self.largest() > rest.largest();
        let has_fraction = (self.sum - self.sum.round()).abs() > EXACT;
        match error {
            ..=EXACT if is_possible && (is_large || has_fraction) => Match::Exact,
            ..=NEAR if is_possible && is_large => Match::Near,
            _ => Match::None,
        }
    }

    /// 2 if this column proves that their rows sum up the `rest`, 1 if it takes two such columns, and else 0.
    pub fn evidence(self, rest: Self, is_labelled: bool) -> u32 {
        let is_one = self.count == 1.0;
        let is_plain = is_labelled || rest.count >= TELLING_ROWS && (!is_one || self.towers(rest, TOWERING));
        match self.fit(rest) {
            Match::Exact if is_plain && self.are_varied() => 2,
            Match::Near if is_labelled && self.towers(rest, if is_one { TOWERING } else { DWARFING }) => 2,
            Match::Exact | Match::Near if is_plain => 1,
            Match::Exact if self.towers(rest, MORE_THAN_DOUBLE) => 1,
            _ => 0,
        }
    }

    /// Whether they are one cell, and the mean of the `rest`.
    pub fn is_mean_of(self, rest: Self) -> bool {
        let mean = rest.sum / rest.count;
        self.count == 1.0 && rest.least < rest.greatest && (self.sum - mean).abs() <= NEAR * mean.abs()
    }
}
