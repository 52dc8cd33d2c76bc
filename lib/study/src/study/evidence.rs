//! A study as its sampler and its pruner see it, and what it can tell a later one.

use muster_search::{Observation, Outcome, learn_direction, lessons};

use super::Study;
use crate::trial::{HARDWARE, LOST};
use crate::{Definition, Error, Result, State, Trial, WarmStart};

impl Study {
    /// Whether curves are read mirrored; `None` while they say nothing of the objective.
    fn are_curves_mirrored(&self) -> Option<bool> {
        let pruner = self.definition.pruner.as_ref()?;
        if pruner.knows_direction(&self.definition.goal) {
            return Some(false);
        }
        learn_direction(&self.peers_of(0, pruner))
    }

    /// The remembered and the open trials, but for the one of this `number`.
    pub(super) fn observations(&self, number: Option<u64>) -> Vec<Observation> {
        let (judge, ledger, Definition { space, goal, pruner, .. }) =
            (self.judge(), self.ledger(), &self.definition);
        let watched = pruner.as_ref().and_then(|pruner| goal.watched_place(&pruner.metric));
        let facing = watched.zip(self.are_curves_mirrored());
        let observe = |trial: &Trial| {
            let outcome = match trial.state {
                // POT's loss is unknown until the baseline is in.
                State::Complete => judge.score(&trial.metrics).map_or(Outcome::Running, Outcome::Scored),
                State::Pruned => {
                    trial.progress.map_or(Outcome::Failed, |(step, cost)| Outcome::Pruned { step, cost })
                }
                State::Failed if matches!(trial.failure.as_deref(), Some(LOST | HARDWARE)) => return None,
                State::Failed => Outcome::Failed,
                State::Running => Outcome::Running,
            };
            let curve = facing.and_then(|(objective, is_mirrored)| {
                Some((objective, ledger.curves.get(&trial.number)?.0.facing(is_mirrored)?.clone()))
            });
            Some(Observation { point: space.encode(&trial.params)?, outcome, curve })
        };
        let trials = ledger.memory.trials().iter().chain(ledger.open.values().map(|open| &open.trial));
        trials.filter(|trial| Some(trial.number) != number).filter_map(observe).collect()
    }

    /// The results of the study that this one was started from.
    pub(super) fn earlier_observations(&self) -> Vec<Observation> {
        let results = self.definition.warm_start.iter().flat_map(|start| &start.results);
        results
            .filter_map(|result| Observation::of_earlier(&self.definition.space, self.judge(), result))
            .collect()
    }

    /// What a `later` study can learn from this one.
    pub(super) fn lessons_for(&mut self, later: &Definition) -> Result<WarmStart> {
        let history = self.history()?;
        let judge = muster_search::Judge { goal: &later.goal, ..self.judge() };
        let all =
            Vec::from_iter(history.complete().map(|trial| (trial.params.clone(), trial.metrics.clone())));
        let results = lessons(&later.space, judge, &all);
        let tag = self.tag().to_owned();
        let fault =
            match all.iter().map(|(_, metrics)| later.goal.check(metrics)).min_by_key(|own| own.is_err()) {
                _ if !results.is_empty() => return Ok(WarmStart { tag, results }),
                None => "no trial is complete; run it first".to_owned(),
                Some(Err(fault)) => fault.to_string(),
                Some(Ok(())) => {
                    "none of its trials lies in this space; check the parameters' names".to_owned()
                }
            };
        Err(Error::NothingToLearn { tag, fault })
    }
}
