//! Asynchronous successive halving (Li et al., 2020).

use serde::{Deserialize, Serialize};

/// Lets only the best share of the trials go on at each rung.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Halving {
    /// The step of the first rung. Positive.
    pub min_steps: f64,
    /// Each rung is this many times further, and keeps one trial in this many. Above 1.
    pub reduction_factor: f64,
}

impl Halving {
    pub(super) fn reaches_rung(&self, previous: Option<f64>, step: f64) -> bool {
        let next = |&rung: &f64| Some(rung * self.reduction_factor).filter(|&next| next > rung);
        let rung = std::iter::successors(Some(self.min_steps), next).take_while(|&rung| rung <= step).last();
        rung.is_some_and(|rung| previous.is_none_or(|previous| previous < rung))
    }

    pub(super) fn is_behind(&self, cost: f64, sorted: &[f64]) -> bool {
        let places = ((sorted.len() + 1) as f64 / self.reduction_factor).floor().max(1.0);
        sorted.partition_point(|&other| other < cost) as f64 >= places
    }
}
