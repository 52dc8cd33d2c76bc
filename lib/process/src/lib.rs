//! Running users' commands: filling in their arguments, ending all that they start, and reading what they print.
//!
//! A [`Job`] is a command, which [`Values`] can fill in. [`Scoring`] runs it for its metrics and [`Benchmark`] for its
//! latency. Each run leaves a [`Report`], and no process. It needs Linux.
//!
//! ```standalone_crate
//! use muster_process::{Job, Scoring, Source, keeper};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     // A job's processes are watched by another copy of this program.
//!     if keeper::serve_if_asked() {
//!         return Ok(());
//!     }
//!     let job = Job { command: vec!["echo".into(), "0.25".into()], ..Job::default() };
//!     let scoring = Scoring { source: Source::LastLine, name: "loss".into(), required: Vec::new() };
//!     let (report, metrics) = scoring.run(&job, None, |_line| (), || None)?;
//!     assert!(report.has_succeeded() && metrics?["loss"] == 0.25);
//!     Ok(())
//! }
//! ```

mod benchmark;
mod capture;
mod descendants;
mod downstream;
mod environment;
mod error;
pub mod halt;
pub mod host;
mod job;
pub mod keeper;
pub mod latency;
mod report;
pub mod score;
mod scoring;
mod template;

pub use benchmark::{Benchmark, Measurement};
pub use capture::{Logs, Stream};
pub use downstream::{Blockage, Downstream};
pub use error::{Error, NoScore};
pub use job::Job;
pub use nix::sys::signal::Signal;
pub use report::{Exit, Report};
pub use scoring::{Scoring, Source, averaged};
pub use template::{Values, text_of};
