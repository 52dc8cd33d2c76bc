//! The one question that a caller asks of every library's errors.

/// An error whose message names the place and the cure.
pub trait Fault: std::error::Error {
    /// Whether what the user gave is at fault, rather than something that happened while running.
    fn is_bad_input(&self) -> bool;
}
