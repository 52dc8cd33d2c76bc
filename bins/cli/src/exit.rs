//! How a tool ends: an exit code, and at most one message.

use std::fmt::Display;
use std::io;

use muster_formats::Fault;

/// The exit codes that every tool shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The work is done.
    Done = 0,
    /// Failed while running.
    Failed = 1,
    /// Bad usage or bad input; nothing was changed.
    BadInput = 2,
    /// The study is over, or has no finished trial yet.
    NothingToGive = 3,
    /// Finished, but the stated target was missed.
    TargetMissed = 4,
    /// Stopped by a signal or a time limit; the same command resumes.
    Interrupted = 75,
}

/// An early end, with its reason.
#[derive(Debug)]
pub struct Failure {
    /// The exit code.
    pub exit: Exit,
    /// What to tell the user; empty when there is nothing to say.
    pub message: String,
}

impl Failure {
    /// Ends with `exit`, saying `message`.
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string() }
    }

    /// Exit 2.
    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    /// Exit 1.
    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    /// A failed write to standard output. A closed pipe is the reader's choice, and ends the tool quietly.
    pub fn from_output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::new(Exit::Done, ""),
            _ => Self::failed(format!("cannot write to standard output: {error}")),
        }
    }
}

impl<E: Fault> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(if error.is_bad_input() { Exit::BadInput } else { Exit::Failed }, abridged(&error))
    }
}

/// A message without the middle of any huge value that it quotes. Its start names the place, and its end the cure.
pub fn abridged(message: impl Display) -> String {
    const KEPT: usize = 600;
    let message = message.to_string();
    if message.len() <= 3 * KEPT {
        return message;
    }
    let (start, end) = (message.floor_char_boundary(KEPT), message.floor_char_boundary(message.len() - KEPT));
    format!("{} … {}", &message[..start], &message[end..])
}
