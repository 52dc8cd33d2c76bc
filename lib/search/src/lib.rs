//! What to try next, and how good a result is. Pure computation: no files, clocks or processes.
//!
//! A [`Search`] runs trials in memory. Its [`Sampler`] picks points of a [`Space`] that serve a [`Goal`], and its
//! [`Pruner`] stops the trials whose [`Curve`] falls behind. `muster-study` does the same durably, for many processes.
//!
//! ```
//! use muster_search::{Direction, Goal, Search, Space, metrics};
//!
//! let space = Space::from_shorthand(&["x=-5.0..5", "shape=bowl,ridge"])?;
//! let mut search = Search::new(space, Goal::new("loss", Direction::Minimize), 1);
//! search.run(40, |params| {
//!     let x = params["x"].as_f64().unwrap();
//!     metrics([("loss", (x - 2.0).powi(2) + f64::from(params["shape"] == "ridge"))])
//! });
//! assert!(search.best()[0].metrics["loss"].as_f64().unwrap() < 0.01);
//! # Ok::<(), muster_search::Error>(())
//! ```

mod comparison;
mod criterion;
mod error;
mod evidence;
mod goal;
mod importance;
mod model;
mod outlook;
mod penalty;
pub mod pot;
mod pruner;
mod ranking;
mod region;
mod sampler;
mod search;
mod space;

pub use comparison::Comparison;
pub use criterion::{Criterion, Direction, Metrics, metrics};
pub use error::{Error, Flaw};
pub use evidence::{Evidence, Observation, Outcome};
pub use goal::{Bounds, Goal, Judge, Objective};
pub use importance::importance;
pub use model::lessons;
pub use outlook::Outlook;
pub use pruner::auto::Setting;
pub use pruner::curve::Curve;
pub use pruner::progress::{Peer, Progress, Reports, Standing, learn_direction};
pub use pruner::{Halving, Median, Pruner};
pub use ranking::{Score, front};
pub use region::Region;
pub use sampler::{Sampler, seed_for};
pub use search::{Search, Trial};
pub use space::{Choices, Domain, Parameter, Params, Point, Range, Space, fingerprint};
