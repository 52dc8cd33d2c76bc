//! Synchronous training: every rank holds the same weights, and applies the same summed gradient.

mod checkpoint;
mod clock;
mod engine;
mod exchange;
#[allow(unsafe_code)]
mod gpus;
mod learner;
mod meter;
mod metric;
mod optimiser;
mod outputs;
mod patience;
mod run;
mod script;
mod session;
mod start;
mod threads;
mod trainer;
mod validator;

pub use clock::{LearningRate, Period, Unit};
pub use metric::{METRICS, Measure, Metric};
pub use optimiser::{Learning, Optimiser};
pub use patience::StallRule;
pub use run::WrittenGradient;
pub use script::Script;
pub use session::Ending;
pub use trainer::{Rank, Restart, Schedule, Trainer, Validation};
