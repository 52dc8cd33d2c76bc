//! Running users' commands: filling in their arguments, ending all that they start, and reading what they print.

pub mod capture;
mod descendants;
pub mod downstream;
mod environment;
pub mod halt;
pub mod host;
pub mod job;
pub mod keeper;
pub mod latency;
pub mod score;
pub mod template;

pub use environment::parameter_variables;
pub use nix::sys::signal::Signal;
