//! Synchronous training: every rank computes with the same weights, which move against the gradient of all.

mod checkpoint;
mod clock;
mod courier;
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
mod rate;
mod recipe;
mod run;
mod script;
mod session;
mod shards;
mod start;
mod threads;
mod trainer;
mod validator;

pub use clock::{Period, Unit};
pub use metric::{METRICS, Measure, Metric};
pub use optimiser::{Learning, Optimiser};
pub use patience::StallRule;
pub use rate::{CutTimes, Cuts, LearningRate};
pub use recipe::Recipe;
pub use run::WrittenGradient;
pub use script::Script;
pub use session::Ending;
pub use trainer::{Rank, Restart, Schedule, Trainer, Validation};
