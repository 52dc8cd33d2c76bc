//! Decides from progress reports whether a trial is worth finishing.

pub(crate) mod auto;
pub(crate) mod curve;
mod halving;
mod median;
pub(crate) mod progress;

use serde::{Deserialize, Serialize};

pub use halving::Halving;
pub use median::Median;

/// When to give up on a trial. Studies store it under these names.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Pruner {
    /// Stops a trial that a model of the points and curves gives little chance of being the best.
    Auto,
    Median(Median),
    Halving(Halving),
}

impl Pruner {
    /// Whether running trials are compared too, so that each must publish its curve at every checkpoint.
    pub fn compares_running_trials(&self) -> bool {
        matches!(self, Self::Auto | Self::Halving(_))
    }

    /// Whether a trial that moved from `previous` to `step` is judged there.
    fn is_checkpoint(&self, previous: Option<f64>, step: f64) -> bool {
        match self {
            Self::Auto => auto::reaches_checkpoint(previous, step),
            Self::Median(median) => step >= median.warmup_steps,
            Self::Halving(halving) => halving.reaches_rung(previous, step),
        }
    }

    /// Whether a trial at a checkpoint, with `cost` as its best, is behind the costs that its `peers` had there.
    fn is_behind(&self, cost: f64, mut peers: Vec<f64>) -> bool {
        peers.sort_by(f64::total_cmp);
        match self {
            Self::Auto => auto::WITHOUT_A_MODEL.is_behind(cost, &peers),
            Self::Median(median) => median.is_behind(cost, &peers),
            Self::Halving(halving) => halving.is_behind(cost, &peers),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Peer, Standing};

    fn prunes(pruner: Pruner, own: &[f64], peers: &[f64], is_complete: bool) -> bool {
        let progress = |costs: &[f64]| progress::tests::progress(true, costs, &[]);
        let others: Vec<_> = peers.iter().map(|&cost| progress(&[9.0, cost, cost])).collect();
        let standing = match is_complete {
            true => Standing::Complete { cost: 0.0, rival_costs: Vec::new(), is_feasible: true },
            false => Standing::Running,
        };
        let peers = others.iter().map(|other| Peer { reports: &other.reports, standing: standing.clone() });
        progress(own).should_stop(pruner, &Vec::from_iter(peers), false, &|| None)
    }

    #[test]
    fn the_median_rule_needs_enough_complete_peers() {
        let pruner = Pruner::Median(crate::Median { startup_trials: 3, warmup_steps: 2.0 });
        assert!(prunes(pruner, &[9.0, 2.1], &[1.0, 2.0, 3.0], true));
        assert!(!prunes(pruner, &[9.0, 2.0], &[1.0, 2.0, 3.0], true));
        assert!(!prunes(pruner, &[1.5, 8.0], &[1.0, 2.0, 3.0], true), "the best value so far counts");
        assert!(!prunes(pruner, &[9.0, 8.0], &[1.0, 2.0], true));
        assert!(!prunes(pruner, &[9.0, 8.0], &[1.0, 2.0, 3.0], false));
        assert!(!pruner.is_checkpoint(None, 1.0) && pruner.is_checkpoint(Some(1.0), 2.0));
    }

    #[test]
    fn halving_keeps_the_best_third_at_each_rung() {
        let pruner = Pruner::Halving(crate::Halving { min_steps: 2.0, reduction_factor: 3.0 });
        let rungs: Vec<f64> =
            (1..20).map(f64::from).filter(|&step| pruner.is_checkpoint(Some(step - 1.0), step)).collect();
        assert_eq!(rungs, [2.0, 6.0, 18.0]);
        assert!(!prunes(pruner, &[9.0, 1.5], &[1.0, 2.0, 3.0, 4.0, 5.0], false));
        assert!(prunes(pruner, &[9.0, 2.5], &[1.0, 2.0, 3.0, 4.0, 5.0], false));
        assert!(!prunes(pruner, &[9.0, 9.0], &[], false));
    }
}
