//! Decides from progress reports whether a trial is worth finishing.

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
    pub fn thinned(&self) -> Self {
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

/// When to give up on a trial.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Stop a trial that is worse than the median of the complete trials at the same step.
    Median {
        /// How many complete trials must have reached that step.
        startup_trials: usize,
        /// No trial is stopped before this step.
        warmup_steps: f64,
    },
    /// Asynchronous successive halving (Li et al., 2020): at each rung only the best share goes on.
    Halving {
        /// The step of the first rung.
        min_steps: f64,
        /// Each rung is this many times further, and keeps one trial in this many. Above 1.
        reduction_factor: f64,
    },
}

/// Another trial's curve.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    /// Its reports.
    pub curve: &'a Curve,
    /// Whether it ran to its end.
    pub is_complete: bool,
}

impl Rule {
    /// Whether a trial that moved from `previous` to `step` is judged there.
    pub fn is_checkpoint(&self, previous: Option<f64>, step: f64) -> bool {
        match *self {
            Self::Median { warmup_steps, .. } => step >= warmup_steps,
            Self::Halving { min_steps, reduction_factor } => {
                let rungs = std::iter::successors(Some(min_steps), |rung| Some(rung * reduction_factor));
                let rung = rungs.take_while(|&rung| rung <= step).last();
                rung.is_some_and(|rung| previous.is_none_or(|previous| previous < rung))
            }
        }
    }

    /// Whether running trials are compared too, so that each must publish its curve at every checkpoint.
    pub fn compares_running_trials(&self) -> bool {
        matches!(self, Self::Halving { .. })
    }

    /// Whether any trial may be stopped as early as `step`.
    pub fn has_begun(&self, step: f64) -> bool {
        self.is_checkpoint(None, step)
    }

    /// Whether a trial that has just reached a checkpoint at `step`, with `cost` as its best, is behind its peers.
    pub fn is_behind(&self, step: f64, cost: f64, peers: &[Peer<'_>]) -> bool {
        let comparable = peers.iter().filter(|peer| peer.is_complete || self.compares_running_trials());
        let mut costs: Vec<f64> = comparable.filter_map(|peer| peer.curve.at(step)).collect();
        costs.sort_by(f64::total_cmp);
        match *self {
            Self::Median { startup_trials, .. } => {
                let count = costs.len();
                count >= startup_trials.max(1)
                    && cost > f64::midpoint(costs[(count - 1) / 2], costs[count / 2])
            }
            Self::Halving { reduction_factor, .. } => {
                let places = ((costs.len() + 1) as f64 / reduction_factor).floor().max(1.0);
                costs.partition_point(|&other| other < cost) as f64 >= places
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(costs: &[f64]) -> Curve {
        let mut curve = Curve::default();
        (1..).zip(costs).for_each(|(step, &cost)| curve.push(f64::from(step), cost));
        curve
    }

    fn prunes(rule: Rule, own: &[f64], peers: &[f64], is_complete: bool) -> bool {
        let curves: Vec<Curve> = peers.iter().map(|&cost| curve(&[9.0, cost, cost])).collect();
        let (step, cost) = curve(own).last().unwrap();
        rule.is_behind(
            step,
            cost,
            &curves.iter().map(|curve| Peer { curve, is_complete }).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn the_median_rule_needs_enough_complete_peers() {
        let rule = Rule::Median { startup_trials: 3, warmup_steps: 2.0 };
        assert!(prunes(rule, &[9.0, 2.1], &[1.0, 2.0, 3.0], true));
        assert!(!prunes(rule, &[9.0, 2.0], &[1.0, 2.0, 3.0], true));
        assert!(!prunes(rule, &[1.5, 8.0], &[1.0, 2.0, 3.0], true), "the best value so far counts");
        assert!(!prunes(rule, &[9.0, 8.0], &[1.0, 2.0], true));
        assert!(!prunes(rule, &[9.0, 8.0], &[1.0, 2.0, 3.0], false));
        assert!(!rule.is_checkpoint(None, 1.0) && rule.is_checkpoint(Some(1.0), 2.0));
    }

    #[test]
    fn halving_keeps_the_best_third_at_each_rung() {
        let rule = Rule::Halving { min_steps: 2.0, reduction_factor: 3.0 };
        let rungs: Vec<f64> =
            (1..20).map(f64::from).filter(|&step| rule.is_checkpoint(Some(step - 1.0), step)).collect();
        assert_eq!(rungs, [2.0, 6.0, 18.0]);
        assert!(!prunes(rule, &[9.0, 1.5], &[1.0, 2.0, 3.0, 4.0, 5.0], false));
        assert!(prunes(rule, &[9.0, 2.5], &[1.0, 2.0, 3.0, 4.0, 5.0], false));
        assert!(!prunes(rule, &[9.0, 9.0], &[], false));
    }

    #[test]
    fn a_thinned_curve_keeps_its_shape_and_ends() {
        let full = curve(&(1..=5000).map(|step| 1.0 / f64::from(step)).collect::<Vec<_>>());
        let thin = full.thinned();
        assert!(thin.0.len() <= CURVE_POINTS + 1);
        assert_eq!((thin.at(1.0), thin.last()), (Some(1.0), full.last()));
        assert!((thin.at(777.0).unwrap() * 777.0 - 1.0).abs() < 0.01);
    }
}
