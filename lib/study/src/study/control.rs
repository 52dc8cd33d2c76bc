//! What an operator does to a study: stop it, and try failed trials again.

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial};

impl Study {
    /// Lets no further trial start. Running ones finish and are recorded.
    pub fn stop(&mut self) -> Result<()> {
        self.transact(|study| {
            Ok((if study.ledger().is_stopped { Vec::new() } else { vec![Event::Stopped] }, ()))
        })
    }

    pub(super) fn refuse_if_archived(&self) -> Result<()> {
        match &self.ledger().archived_as {
            Some(tag) => Err(Error::Refused(format!(
                "the study {tag:?} is archived; import its trials into a new one"
            ))),
            None => Ok(()),
        }
    }

    /// Lets nodes take these failed, pruned or running trials again, and with `all_failed` every failed one.
    /// They keep their numbers and cost no budget. Returns the numbers.
    pub fn requeue(&mut self, numbers: &[u64], all_failed: bool) -> Result<Vec<u64>> {
        self.refuse_if_archived()?;
        loop {
            let history = self.history()?;
            let find =
                |&number: &u64| match history.trials.binary_search_by_key(&number, |trial| trial.number) {
                    Ok(index) if history.trials[index].state != State::Complete => Ok(&history.trials[index]),
                    Ok(_) => Err(format!(
                        "trial {number} is complete; to run it again, pipe its line into trial-run"
                    )),
                    Err(_) => Err(format!("the study has no trial {number}; see `tpe-study trials`")),
                };
            let mut chosen: Vec<&Trial> =
                numbers.iter().map(find).collect::<std::result::Result<_, _>>().map_err(Error::Refused)?;
            chosen.extend(history.trials.iter().filter(|trial| all_failed && trial.state == State::Failed));
            chosen.sort_by_key(|trial| trial.number);
            chosen.dedup_by_key(|trial| trial.number);
            let event = |trial: &&Trial| match trial.state {
                State::Running => Event::Released { number: trial.number, lost: false },
                was => {
                    let Trial { number, attempt, node, params, .. } = (*trial).clone();
                    Event::Requeued {
                        trial: Trial { number, attempt, node, params, ..Trial::default() },
                        was,
                    }
                }
            };
            if chosen.is_empty() || self.try_commit(chosen.iter().map(event).collect())? {
                return Ok(chosen.iter().map(|trial| trial.number).collect());
            }
        }
    }
}
