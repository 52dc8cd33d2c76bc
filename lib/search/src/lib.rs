//! What to try next, and how good a result is. Pure computation: no files, clocks or processes.

mod dominance;
pub mod goal;
pub mod importance;
mod penalty;
pub mod pot;
pub mod progress;
pub mod pruner;
pub mod ranking;
pub mod sampler;
pub mod space;

use serde_json::{Map, Value};

/// A trial's parameters by name. One whose condition does not hold is absent.
pub type Params = Map<String, Value>;

/// A trial's measurements by name.
pub type Metrics = Map<String, Value>;
