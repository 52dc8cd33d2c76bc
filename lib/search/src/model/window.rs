//! The part of a space that a model looks at.

use crate::space::{Domain, Parameter, Point, Space};

/// A trust region reaches beyond its trials by this share of their spread, and by at least this share of a range.
const MARGIN: f64 = 0.5;
const LEAST_MARGIN: f64 = 0.02;

/// A box of coordinates. It leaves choices free.
#[derive(Clone, Debug)]
pub(crate) struct Window(Vec<(f64, f64)>);

impl Window {
    pub fn whole(space: &Space) -> Self {
        Self(vec![(0.0, 1.0); space.parameters().len()])
    }

    /// A trust region: the box that holds the `leaders`, with a margin. It shrinks as they gather, and moves with them.
    pub fn around(space: &Space, leaders: &[&Point]) -> Self {
        let side = |(axis, parameter): (usize, &Parameter)| {
            let places = || leaders.iter().map(|point| point[axis]).filter(|at| !at.is_nan());
            let (Domain::Range(range), Some(low), Some(high)) =
                (&parameter.domain, places().reduce(f64::min), places().reduce(f64::max))
            else {
                return (0.0, 1.0);
            };
            let margin = (MARGIN * (high - low)).max(LEAST_MARGIN);
            (range.moved(low, -margin).min(low), range.moved(high, margin).max(high))
        };
        Self(space.parameters().iter().enumerate().map(side).collect())
    }

    /// Where a number lies in the window, from 0 to 1.
    pub fn share_of(&self, axis: usize, at: f64) -> f64 {
        let (low, high) = self.0[axis];
        if low < high { (at - low) / (high - low) } else { 0.5 }
    }

    /// The ends of a number's side.
    pub fn side(&self, axis: usize) -> (f64, f64) {
        self.0[axis]
    }

    pub fn holds(&self, space: &Space, point: &Point) -> bool {
        let is_outside = |((at, (low, high)), parameter): ((&f64, &(f64, f64)), &Parameter)| {
            matches!(parameter.domain, Domain::Range(_)) && (at < low || at > high)
        };
        !point.iter().zip(&self.0).zip(space.parameters()).any(is_outside)
    }
}
