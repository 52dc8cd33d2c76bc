//! A study that ranks trials by a time takes all those times from one kind of machine: that of the first.

use muster_search::Goal;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Trial};

/// The times that `latency-bench` adds.
pub const LATENCIES: [&str; 5] =
    ["latency_ms", "latency_iqr_ms", "latency_mean_ms", "latency_min_ms", "latency_max_ms"];

/// The kinds of machine that have timed a study's complete trials.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Hardware {
    pub first: Option<String>,
    /// Whether there were others, which can be only while the goal reads no time.
    pub is_mixed: bool,
}

impl Hardware {
    /// Checks that `metrics` may be measured on a machine of this `kind`.
    pub fn check(&self, goal: &Goal, kind: &str, metrics: &[&str]) -> Result<()> {
        let Some(first) = self.first.as_ref().filter(|first| *first != kind) else { return Ok(()) };
        metrics.iter().find(|metric| goal.reads(metric)).map_or(Ok(()), |metric| {
            Err(Error::Hardware { metric: metric.to_string(), first: first.clone(), kind: kind.to_owned() })
        })
    }

    /// Checks a complete trial, and notes its machine.
    pub fn admit(&mut self, goal: &Goal, trial: &Trial) -> Result<()> {
        let Some(kind) = trial.extra.get("hardware").and_then(|kind| kind.as_str()) else { return Ok(()) };
        let timed = trial.extra.get("timed").and_then(|metric| metric.as_str());
        self.check(goal, kind, &LATENCIES.into_iter().chain(timed).collect::<Vec<_>>())?;
        self.is_mixed |= self.first.get_or_insert_with(|| kind.to_owned()) != kind;
        Ok(())
    }
}
