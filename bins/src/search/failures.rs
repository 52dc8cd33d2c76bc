//! Stops a node whose command is broken, before it uses up everybody's budget.

use muster_cli::exit::Failure;
use muster_cli::output::note;
use muster_study::TrialLine;

/// Once a command has worked, a run of failures is more likely a bad region of the space, so it may be longer.
const TOLERANCE_AFTER_SUCCESS: u32 = 4;

/// Counts failures in a row.
#[derive(Debug)]
pub struct FailureLimit {
    limit: u32,
    failures: u32,
    has_succeeded: bool,
}

impl FailureLimit {
    /// Gives up after `limit` failures from the start; never if that is 0.
    pub fn new(limit: u32) -> Self {
        Self { limit, failures: 0, has_succeeded: false }
    }

    /// Counts a line that this stage has just worked on, and notes a failure. The last shows its standard error too.
    pub fn count(&mut self, line: &TrialLine) -> Result<(), Failure> {
        let Some(error) = line.error() else {
            (self.failures, self.has_succeeded) = (0, true);
            return Ok(());
        };
        self.failures += 1;
        let limit = self.limit.saturating_mul(if self.has_succeeded { TOLERANCE_AFTER_SUCCESS } else { 1 });
        if self.limit == 0 || self.failures < limit {
            note(format!("trial {} failed: {error}", line.number().unwrap_or_default()));
            return Ok(());
        }
        let stderr = line.text("stderr").map(|stderr| format!("\nIts standard error ended with:\n{stderr}"));
        let stderr = stderr.unwrap_or_default();
        Err(Failure::failed(format!(
            "stopping after {} failures in a row. Mend the command; `tpe-study requeue` then has those trials run again. \
             The last: {error}{stderr}",
            self.failures
        )))
    }
}
