//! How often a node that is waiting looks at the store.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(20);
/// The longest pause, and the only one for a node that others wake.
pub(crate) const LONGEST: Duration = Duration::from_secs(1);

/// Pauses that grow with the wait, so that it ends at most an eighth late and a long one costs a look a second.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(Instant);

impl Backoff {
    /// A wait that starts now.
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// How long the wait has lasted.
    pub fn waited(&self) -> Duration {
        self.0.elapsed()
    }

    /// The time until the next look.
    pub fn pause(&self) -> Duration {
        (self.waited() / 8).clamp(SHORTEST, LONGEST)
    }
}
