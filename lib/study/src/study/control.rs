//! What an operator does to a study: stop it, extend it, and try failed trials again.

use muster_search::space::Space;

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial};

/// More room for a study. Even an empty one resumes a study that was stopped.
#[derive(Debug, Default)]
pub struct Extension {
    /// Trials to add to the budget.
    pub trials: Option<u64>,
    /// The budget in all.
    pub to: Option<u64>,
    /// Minutes to add, counted from now if the time is up.
    pub minutes: Option<f64>,
    /// A space that holds every point of the present one.
    pub space: Option<Space>,
}

impl Study {
    /// Lets no further trial start. Running ones finish and are recorded.
    pub fn stop(&mut self) -> Result<()> {
        self.transact(|study| {
            Ok((if study.ledger().is_stopped { Vec::new() } else { vec![Event::Stopped] }, ()))
        })
    }

    fn refuse_if_archived(&self) -> Result<()> {
        match &self.ledger().archived_as {
            Some(tag) => Err(Error::Refused(format!(
                "the study {tag:?} is archived; import its trials into a new one"
            ))),
            None => Ok(()),
        }
    }

    /// Raises the budgets and widens the space.
    pub fn extend(&mut self, extension: &Extension) -> Result<()> {
        self.transact(|study| {
            study.refuse_if_archived()?;
            let (used, minutes_used) = (study.ledger().total(), study.seconds_used() / 60.0);
            let mut definition = study.definition.clone();
            if let Some(budget) = extension.to {
                if budget < used {
                    return Err(Error::Refused(format!(
                        "the study has {used} trials already; give --to {used} or more"
                    )));
                }
                definition.max_trials = Some(budget);
            }
            if let Some(more) = extension.trials {
                definition.max_trials =
                    Some(definition.max_trials.unwrap_or(0).max(used).saturating_add(more));
            }
            if let Some(more) = extension.minutes {
                definition.max_minutes = Some(definition.max_minutes.unwrap_or(0.0).max(minutes_used) + more);
            }
            if let Some(wider) = extension.space.as_ref().filter(|wider| **wider != definition.space) {
                wider.check_widens(&definition.space).map_err(Error::Refused)?;
                definition.former_spaces.push(std::mem::replace(&mut definition.space, wider.clone()));
            }
            // Whoever extends a study that stopped at its target wants it to go on.
            definition.stop_on_target &= !study.ledger().is_satisfied;
            Ok((vec![Event::Defined(Box::new(definition))], ()))
        })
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
