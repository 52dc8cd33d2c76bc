//! How far two samples of one population can differ by chance. These are bounds, so they hold for few rows too.

use super::profile::{ColumnKind, Counts};

/// The chance of any false alarm among all tests of a table.
const FALSE_ALARMS: f64 = 1e-3;
/// No share counts as surer than this, as rows are never quite independent.
const LEAST_SHARE: f64 = 0.01;

/// −ln of the chance of a false alarm that each test is allowed.
#[derive(Clone, Copy)]
pub struct Surprise(f64);

impl Surprise {
    pub fn among(tests: usize) -> Self {
        Self(libm::log(tests.max(1) as f64 / FALSE_ALARMS))
    }

    /// The most that [`Counts::distance`] is by chance: by the inequality of Dvoretzky, Kiefer and Wolfowitz, or for
    /// categories by that of Bretagnolle, Huber and Carol.
    pub fn distance(self, one: &Counts, other: &Counts, kind: ColumnKind) -> f64 {
        let ways = if kind == ColumnKind::Categories { one.bins.len() } else { 1 };
        self.share(ways, pooled(one.values(), other.values()))
    }

    /// The most that any of 2^`ways` shares of so many `rows` is off by chance.
    pub fn share(self, ways: usize, rows: f64) -> f64 {
        ((ways as f64 * std::f64::consts::LN_2 + self.0) / (2.0 * rows)).sqrt()
    }

    /// Whether the `share` of so many `rows` lies above the `expected` one beyond chance, by Chernoff's bound.
    pub fn is_above(self, share: f64, expected: f64, rows: f64) -> bool {
        let expected = expected.max(LEAST_SHARE);
        let term = |own: f64, other: f64| if own > 0.0 { own * libm::log(own / other) } else { 0.0 };
        share > expected && rows * (term(share, expected) + term(1.0 - share, 1.0 - expected)) > self.0
    }
}

/// The size of one sample that is as uncertain as the difference between two.
pub fn pooled(one: f64, other: f64) -> f64 {
    (one.recip() + other.recip()).recip()
}
