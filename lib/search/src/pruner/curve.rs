//! A trial's learning curve.

use serde::{Deserialize, Serialize};

/// A stored curve is thinned to about this many points.
const CURVE_POINTS: usize = 48;

/// A trial's best cost so far, as `(step, cost)` with rising steps.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Curve(Vec<(f64, f64)>);

impl Curve {
    /// Adds a report. One that does not advance the step is ignored.
    pub fn push(&mut self, step: f64, cost: f64) {
        match self.last() {
            Some((last_step, _)) if step <= last_step => {}
            last => self.0.push((step, last.map_or(cost, |(_, best)| best.min(cost)))),
        }
    }

    /// The latest step, and the best cost up to it.
    pub fn last(&self) -> Option<(f64, f64)> {
        self.0.last().copied()
    }

    pub(crate) fn first_step(&self) -> Option<f64> {
        self.0.first().map(|&(step, _)| step)
    }

    /// The cost at `step`, interpolated; `None` outside the reported steps.
    pub fn at(&self, step: f64) -> Option<f64> {
        let after = self.0.partition_point(|&(reported, _)| reported < step);
        let &(end, end_cost) = self.0.get(after)?;
        if end == step {
            return Some(end_cost);
        }
        let (start, start_cost) = self.0[after.checked_sub(1)?];
        Some(start_cost + (end_cost - start_cost) * (step - start) / (end - start))
    }

    /// A short copy that keeps the early points, where curves bend most, and the last.
    pub(super) fn thinned(&self) -> Self {
        if self.0.len() <= CURVE_POINTS {
            return self.clone();
        }
        let position = |place: usize| {
            (self.0.len() as f64).powf(place as f64 / CURVE_POINTS as f64).round() as usize - 1
        };
        let mut kept: Vec<usize> = (0..=CURVE_POINTS).map(position).collect();
        kept.dedup();
        Self(kept.into_iter().map(|index| self.0[index]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thinned_curve_keeps_its_shape_and_ends() {
        let mut full = Curve::default();
        (1..=5000).map(f64::from).for_each(|step| full.push(step, 1.0 / step));
        let thin = full.thinned();
        assert!(thin.0.len() <= CURVE_POINTS + 1);
        assert_eq!((thin.at(1.0), thin.last()), (Some(1.0), full.last()));
        assert!((thin.at(777.0).unwrap() * 777.0 - 1.0).abs() < 0.01);
    }
}
