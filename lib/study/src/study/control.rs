//! What an operator does to a study: stop it, and try failed trials again.

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial};

impl Study {
    /// Lets no further trial start. Running ones finish and are recorded.
    pub fn stop(&mut self) -> Result<()> {
        self.commit(|study| (!study.ledger().is_stopped).then_some(Event::Stopped))
    }

    pub(super) fn refuse_if_archived(&self) -> Result<()> {
        self.ledger().archived_as.clone().map_or(Ok(()), |tag| Err(Error::Archived(tag)))
    }

    /// Lets nodes take these failed, pruned or running trials again, or with no `numbers` every failed one.
    /// They keep their numbers and cost no budget. Returns the numbers.
    pub fn requeue(&mut self, numbers: &[u64]) -> Result<Vec<u64>> {
        self.refuse_if_archived()?;
        loop {
            let history = self.history()?;
            let find = |&number: &u64| {
                let index = history.trials.binary_search_by_key(&number, |trial| trial.number);
                match index.map(|index| &history.trials[index]) {
                    Ok(trial) if trial.state == State::Complete => Err(Error::Complete(number)),
                    found => found.map_err(|_| Error::NoTrial { tag: self.tag().to_owned(), number }),
                }
            };
            let mut chosen: Vec<&Trial> = numbers.iter().map(find).collect::<Result<_>>()?;
            if numbers.is_empty() {
                chosen.extend(history.trials.iter().filter(|trial| trial.state == State::Failed));
            }
            chosen.sort_by_key(|trial| trial.number);
            chosen.dedup_by_key(|trial| trial.number);
            let event = |trial: &&Trial| match trial.state {
                State::Running => Event::Released { number: trial.number, lost: false },
                was => {
                    let Trial { number, attempt, node, params, .. } = (*trial).clone();
                    let trial = Trial { number, attempt, node, params, ..Trial::default() };
                    Event::Requeued { trial, was }
                }
            };
            if chosen.is_empty() || self.try_commit(chosen.iter().map(event).collect())? {
                return Ok(chosen.iter().map(|trial| trial.number).collect());
            }
        }
    }
}
