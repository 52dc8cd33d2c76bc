//! How a job ends.

use muster_cli::exit::Exit;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The exit code.
    pub code: u8,
    /// What to tell the user; empty when there is nothing to say.
    pub message: String,
}

impl Verdict {
    pub fn failed(message: String) -> Self {
        Self { code: Exit::Failed as u8, message }
    }

    pub fn bad_input(message: String) -> Self {
        Self { code: Exit::BadInput as u8, message }
    }

    pub fn interrupted(node: usize) -> Self {
        Self {
            code: Exit::Interrupted as u8,
            message: format!("node {node} was stopped; the same commands resume"),
        }
    }
}

/// A rank's last word.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// It has ended together with all the others, with this code.
    Finished(u8),
    /// It cannot go on.
    Failed(Verdict),
}
