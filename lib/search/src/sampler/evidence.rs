//! What a sampler sees.

use crate::{Point, Score, Space};

/// What is known of a point.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It ran to the end.
    Scored(Score),
    /// It was stopped early at `step`, with `cost` as its best so far.
    #[allow(missing_docs)]
    Pruned { step: f64, cost: f64 },
    /// Its command failed.
    Failed,
    /// Some node is running it.
    Running,
}

/// One trial, as a sampler sees it.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Where it is.
    pub point: Point,
    /// How it went.
    pub outcome: Outcome,
}

/// Everything that a suggestion depends on.
pub struct Evidence<'a> {
    /// Where to search.
    pub space: &'a Space,
    /// Trials, oldest first. A long study passes a bounded selection.
    pub observations: &'a [Observation],
    /// Whether a point with this fingerprint was ever started.
    pub is_tried: &'a dyn Fn(u64) -> bool,
}
