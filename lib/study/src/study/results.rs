//! Recording the results of the study's own trials, once each.

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial, TrialLine};

impl Study {
    /// `started` with the outcome that `line` states.
    pub(super) fn concluded(&self, started: Trial, line: &TrialLine) -> Result<Trial> {
        let metrics = line.metrics().cloned().unwrap_or_default();
        let (state, error, failure) = match (line.error(), self.definition.goal.check(&metrics)) {
            (Some(error), _) => (State::Failed, Some(error), line.text("failure")),
            _ if line.is_pruned() => (State::Pruned, None, None),
            _ if line.metrics().is_none() => {
                let fault = "has no \"metrics\", \"error\" or \"pruned\"; pass it through trial-run first";
                return Err(Error::Misfit { subject: "the line", fault });
            }
            (None, Err(fault)) => (State::Failed, Some(fault.to_string()), Some("metric")),
            (None, Ok(())) => (State::Complete, None, None),
        };
        let failure = failure.map(str::to_owned);
        Ok(Trial { state, metrics, error, failure, extra: line.extra(), ..started })
    }

    /// Records the result in `line`; `None` if the trial has one, which stands. Its parameters are those that the study
    /// gave out. The line comes back, with an `error` if it lacked a metric that the study needs.
    pub fn record(&mut self, line: &TrialLine) -> Result<Option<TrialLine>> {
        let number = line.number().ok_or(Error::NoNumber)?;
        self.transact(|study| {
            let now = study.journal.now();
            let ledger = study.ledger();
            let started = match ledger.open.get(&number) {
                Some(open) => open.trial.clone(),
                // Only the line still knows the parameters of a trial whose start was damaged.
                None if ledger.has_lost_start_of(number) => {
                    Trial { number, params: line.params().cloned().unwrap_or_default(), ..Trial::default() }
                }
                None if (1..=ledger.last_number).contains(&number) => return Ok((Vec::new(), Ok(None))),
                None => return Err(Error::NoTrial { tag: study.tag().to_owned(), number }),
            };
            let mut trial = Trial {
                attempt: line.attempt().unwrap_or(started.attempt),
                node: line.text("node").map_or_else(|| started.node.clone(), str::to_owned),
                finished: Some(now),
                ..study.concluded(started, line)?
            };
            trial.progress = study.progress_of(&trial);
            if trial.state == State::Complete
                && let Err(fault) = ledger.hardware.clone().admit(&study.definition.goal, &trial)
            {
                // The trial is not at fault, so it waits for a node of the right kind.
                let release =
                    study.holder_of(number, line.attempt()).map(|_| Event::Released { number, lost: false });
                return Ok((Vec::from_iter(release), Err(fault)));
            }
            let mut line = line.clone();
            if let (None, Some(error)) = (line.error(), &trial.error) {
                line.set("error", error.as_str());
                line.set("failure", trial.failure.clone());
            }
            Ok((vec![Event::Finished(trial)], Ok(Some(line))))
        })?
    }
}
