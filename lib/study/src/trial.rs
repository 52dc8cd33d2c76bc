//! One trial, as a study records it.

use muster_formats::jsonl::Object;
use muster_search::{Metrics, Params};
use serde::{Deserialize, Serialize};

/// The `failure` of a trial whose nodes kept disappearing, which says nothing about its parameters.
pub(crate) const LOST: &str = "lost";
/// That of one that was timed on another kind of machine than the rest, which says nothing about them either.
pub(crate) const HARDWARE: &str = "hardware";

/// Seconds since 1970 in RFC 3339, in UTC.
pub(crate) fn timestamp(seconds: f64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond((seconds * 1e3).round() as i64).unwrap_or_default())
}

/// Where a trial stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It has no result yet.
    #[default]
    Running,
    /// It has every metric that the study needs.
    Complete,
    /// It has an error.
    Failed,
    /// It was stopped early.
    Pruned,
}

impl State {
    /// Its name in trial lines.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Pruned => "pruned",
        }
    }
}

/// Times are seconds since 1970, on the store's clock.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Trial {
    /// Counts from 1, and stays the same through retries.
    pub number: u64,
    /// How often it was started.
    pub attempt: u32,
    /// The node of that attempt.
    pub node: String,
    /// The point.
    pub params: Params,
    /// Where it stands.
    pub state: State,
    /// What was measured.
    #[serde(skip_serializing_if = "Metrics::is_empty")]
    pub metrics: Metrics,
    /// Why it failed, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why it failed, as one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The last step that it reported, and its best cost by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<(f64, f64)>,
    /// When the attempt was reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    /// When the result was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<f64>,
    /// Its folder on its node, for a store that has no shared one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<String>,
    /// The other fields of the line that was pushed.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub extra: Object,
}

impl Trial {
    /// A copy with only what a sampler and a status need.
    pub(crate) fn outline(&self) -> Self {
        Self {
            node: self.node.clone(),
            params: self.params.clone(),
            metrics: self.metrics.clone(),
            failure: self.failure.clone(),
            error: None,
            dir: None,
            extra: Object::new(),
            ..*self
        }
    }

    /// From reservation to result.
    pub fn seconds(&self) -> Option<f64> {
        Some(((self.finished? - self.started?) * 1e3).round() / 1e3)
    }
}
