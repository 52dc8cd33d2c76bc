//! The best values of the metrics, and early stopping. All ranks keep the same, as all see the same values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::metric::Metric;
use crate::Score;
use crate::metrics::Tokeniser;

/// Which metrics must stall for training to stop.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum StallRule {
    First,
    Any,
    All,
}

/// What one metric has shown.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub last: f64,
    /// Its best, whose model may be kept.
    pub best: f64,
    /// The value to beat. A validation that only the end of a run caused does not count here, so that stopping
    /// and going on later changes nothing.
    bar: Option<f64>,
    /// The validations since it was beaten.
    pub stalled: u64,
}

/// What validation has found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standings {
    /// By the metrics' names.
    pub metrics: BTreeMap<String, Standing>,
    /// The update of the last validation.
    pub update: Option<u64>,
    /// A hash of the validation set.
    pub(super) set: u64,
    /// What BLEU has counted.
    #[serde(default)]
    pub(super) tokeniser: Tokeniser,
}

impl Standings {
    /// Enters a value, and says whether it is the best so far.
    pub(super) fn enter(&mut self, metric: Metric, value: f64, margin: f64, is_scheduled: bool) -> bool {
        let gain = |over: f64| if metric.is_loss() { over - value } else { value - over };
        let is_best = self.metrics.get(metric.name).is_none_or(|known| gain(known.best) > 0.0);
        let fresh = Standing { last: value, best: value, bar: None, stalled: 0 };
        let standing = self.metrics.entry(metric.name.to_owned()).or_insert(fresh);
        standing.last = value;
        if is_best {
            standing.best = value;
        }
        if is_scheduled && standing.bar.is_none_or(|bar| gain(bar) > margin) {
            (standing.bar, standing.stalled) = (Some(value), 0);
        } else if is_scheduled {
            standing.stalled += 1;
        }
        is_best
    }

    /// How long `metrics` have stalled, by `rule`.
    pub(super) fn stalled(&self, metrics: &[Metric], rule: StallRule) -> u64 {
        let mut stalls =
            metrics.iter().map(|metric| self.metrics.get(metric.name).map_or(0, |known| known.stalled));
        match rule {
            StallRule::First => stalls.next(),
            StallRule::Any => stalls.max(),
            StallRule::All => stalls.min(),
        }
        .unwrap_or(0)
    }

    /// What `metric` has shown, if it has been measured.
    pub(super) fn score(&self, metric: Metric, is_best: bool) -> Option<Score> {
        let Standing { last, best, stalled, .. } = *self.metrics.get(metric.name)?;
        Some(Score { metric: metric.name, last, best, is_best, stalled })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::metric::METRICS;

    #[test]
    fn a_final_validation_may_be_best_but_costs_and_earns_no_patience() {
        let [loss, bleu] =
            ["perplexity", "bleu"].map(|name| *METRICS.iter().find(|metric| metric.name == name).unwrap());
        let mut standings = Standings::default();
        let values = [(9.0, true), (5.0, false), (7.0, true), (8.0, false), (6.95, true)];
        assert_eq!(
            values.map(|(value, is_scheduled)| standings.enter(loss, value, 0.1, is_scheduled)),
            [true, true, false, false, false]
        );
        assert_eq!([1.0, 2.0].map(|value| standings.enter(bleu, value, 0.0, true)), [true, true]);
        assert_eq!(
            [StallRule::First, StallRule::Any, StallRule::All]
                .map(|rule| standings.stalled(&[loss, bleu], rule)),
            [1, 1, 0]
        );
    }
}
