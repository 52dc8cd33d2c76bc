//! The median rule.

use serde::{Deserialize, Serialize};

/// Stops a trial that is worse than the median of the complete trials at the same step.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Median {
    /// How many complete trials must have reached that step.
    pub startup_trials: usize,
    /// No trial is stopped before this step.
    pub warmup_steps: f64,
}

impl Median {
    pub(super) fn is_behind(&self, cost: f64, sorted: &[f64]) -> bool {
        let count = sorted.len();
        count >= self.startup_trials.max(1)
            && cost > f64::midpoint(sorted[(count - 1) / 2], sorted[count / 2])
    }
}
