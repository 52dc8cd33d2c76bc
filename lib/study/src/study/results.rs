//! Recording the results of the study's own trials, once each.

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial, TrialLine};

/// What became of a result.
#[derive(Debug)]
pub enum Receipt {
    /// It is durable. The line has gained an `error` if it lacked a metric that the study needs.
    Recorded(TrialLine),
    /// The trial already had a result, which stands.
    Late,
}

impl Study {
    /// `started` with the outcome that `line` states.
    pub(super) fn concluded(&self, started: Trial, line: &TrialLine) -> std::result::Result<Trial, String> {
        let metrics = line.metrics().cloned().unwrap_or_default();
        let (state, error, failure) = match (line.error(), self.definition.goal.check(&metrics)) {
            (Some(error), _) => (State::Failed, Some(error), line.text("failure")),
            _ if line.is_pruned() => (State::Pruned, None, None),
            _ if line.metrics().is_none() => {
                return Err(
                    "the line has no \"metrics\", \"error\" or \"pruned\"; pass it through trial-run first"
                        .into(),
                );
            }
            (None, Err(fault)) => (State::Failed, Some(fault), Some("metric")),
            (None, Ok(())) => (State::Complete, None, None),
        };
        Ok(Trial {
            state,
            metrics,
            error,
            failure: failure.map(str::to_owned),
            extra: line.extra(),
            ..started
        })
    }

    fn receipt(mut line: TrialLine, trial: &Trial) -> TrialLine {
        if let (None, Some(error)) = (line.error(), &trial.error) {
            line.set("error", error.as_str());
            line.set("failure", trial.failure.clone());
        }
        line
    }

    /// Records the result in `line`, unless the trial has one. Its parameters are those that the study gave out.
    pub fn record(&mut self, line: &TrialLine) -> Result<Receipt> {
        let refuse = |fault: String| Err(Error::Refused(fault));
        let Some(number) = line.number() else {
            return refuse(
                "the line has no \"trial\" number; for results from elsewhere, use --import".into(),
            );
        };
        self.transact(|study| {
            let now = study.journal.now();
            let ledger = study.ledger();
            let started = match ledger.open.get(&number) {
                Some(open) => open.trial.clone(),
                // Only the line still knows the parameters of a trial whose start was damaged.
                None if ledger.has_lost_start_of(number) => {
                    Trial { number, params: line.params().cloned().unwrap_or_default(), ..Trial::default() }
                }
                None if (1..=ledger.last_number).contains(&number) => {
                    return Ok((Vec::new(), Ok(Receipt::Late)));
                }
                None => {
                    let fault = format!(
                        "the study {:?} has no trial {number}; take trials from tpe-suggest",
                        study.tag()
                    );
                    return Err(Error::Refused(fault));
                }
            };
            let mut trial = Trial {
                attempt: line.attempt().unwrap_or(started.attempt),
                node: line.text("node").map_or_else(|| started.node.clone(), str::to_owned),
                finished: Some(now),
                ..study.concluded(started, line).map_err(Error::Refused)?
            };
            trial.progress = study.progress_of(&trial);
            if trial.state == State::Complete
                && let Err(fault) = ledger.hardware.clone().admit(&study.definition.goal, &trial)
            {
                // The trial is not at fault, so it waits for a node of the right kind.
                let release =
                    study.holder_of(number, line.attempt()).map(|_| Event::Released { number, lost: false });
                return Ok((Vec::from_iter(release), Err(Error::Refused(fault))));
            }
            let receipt = Receipt::Recorded(Self::receipt(line.clone(), &trial));
            Ok((vec![Event::Finished(trial)], Ok(receipt)))
        })?
    }
}
