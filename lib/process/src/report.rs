//! How a command ended.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::halt::Halt;

/// Slurm signals a job's processes one by one, so a command may die this long before its stage hears.
const SIGNAL_SPREAD: Duration = Duration::from_millis(300);

/// How a command's first process ended.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Exit {
    /// With this status.
    Code(i32),
    /// Of the signal of this name.
    Signal(String),
    /// It could not be started, for this reason.
    NotStarted(String),
    /// It was stopped at this limit.
    TimedOut(Duration),
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exit {code}"),
            Self::Signal(name) => write!(out, "killed by {name}"),
            Self::NotStarted(reason) => write!(out, "not started: {reason}"),
            Self::TimedOut(limit) => write!(out, "timed out after {limit:?}"),
        }
    }
}

/// What happened. By the time it is given, none of the command's processes is left.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    /// How it ended.
    pub exit: Exit,
    /// From just before its start to its end.
    pub elapsed: Duration,
    /// Whether it was asked to stop before it ended.
    pub was_stopped: bool,
    /// Whether its keeper got a signal from outside.
    pub was_signalled: bool,
    /// The end of its standard error.
    pub stderr: String,
}

impl Report {
    pub(crate) fn of(exit: Exit) -> Self {
        Self {
            exit,
            elapsed: Duration::ZERO,
            was_stopped: false,
            was_signalled: false,
            stderr: String::new(),
        }
    }

    /// Whether it came to its own end, with status 0.
    pub fn has_succeeded(&self) -> bool {
        self.exit == Exit::Code(0) && !self.was_stopped
    }

    /// Whether it ended because it or this node was being stopped, which says nothing about the command.
    pub fn was_preempted(&self, halt: &Halt) -> bool {
        match self.exit {
            Exit::TimedOut(_) => false,
            _ if self.was_stopped => true,
            Exit::Code(0) => false,
            // Shells report a child's death by signal N as 128 + N.
            Exit::Signal(_) | Exit::Code(129..) => self.was_signalled || halt.sleep(SIGNAL_SPREAD).is_some(),
            _ => self.was_signalled || halt.reason().is_some(),
        }
    }

    /// The last line of standard error that is the command's own.
    pub fn last_words(&self) -> Option<&str> {
        // mpirun follows a rank's own message with advice of its own, between rules.
        let mut is_between_rules = false;
        let own_lines = self.stderr.lines().map(str::trim).filter(|line| {
            is_between_rules ^= line.len() > 60 && line.bytes().all(|byte| byte == b'-');
            !is_between_rules && line.contains(char::is_alphanumeric) && !is_launchers_log(line)
        });
        own_lines.last()
    }
}

/// While it aborts a job, Open MPI sometimes logs troubles of its own, after its host and process id.
fn is_launchers_log(line: &str) -> bool {
    let marks =
        ["ORTE_ERROR_LOG", "PRTE ERROR", "PMIX ERROR", "sent help message", "orte_base_help_aggregate"];
    line.starts_with('[') && marks.iter().any(|mark| line.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launchers_own_log_does_not_hide_a_ranks_last_words() {
        let stderr =
            "fit: no such column\n[vm:02751] [[26177,0],0] ORTE_ERROR_LOG: Out of resource at line 501\n";
        let report = Report { stderr: stderr.to_owned(), ..Report::of(Exit::Code(2)) };
        assert_eq!(report.last_words(), Some("fit: no such column"));
    }
}
