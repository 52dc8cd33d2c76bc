//! Changing a study that exists. Each change that is asked for is made, or else all are refused.

use std::collections::HashSet;

use muster_search::{Goal, Params, fingerprint};

use super::Study;
use crate::config::Config;
use crate::event::Event;
use crate::{Definition, Error, LATENCIES, Result};

/// More room for a study. Even an empty one resumes a study that was stopped.
#[derive(Debug, Default)]
pub struct Extension {
    /// Trials to add to the budget.
    pub trials: Option<u64>,
    /// The budget in all.
    pub to: Option<u64>,
    /// Minutes to add, counted from now if the time is up.
    pub minutes: Option<f64>,
    /// Settings to take over. Its space must hold every point of the present one.
    pub config: Option<Config>,
    /// Whether the config is all that was given, so that a smaller budget or an absent pruner is meant too.
    pub is_only_config: bool,
}

impl Extension {
    /// Whether it names trials or minutes itself.
    pub fn has_amounts(&self) -> bool {
        self.trials.or(self.to).is_some() || self.minutes.is_some()
    }
}

impl Study {
    /// Raises the budgets, and takes over a config's settings.
    pub fn extend(&mut self, extension: &Extension) -> Result<()> {
        self.refresh()?;
        self.audit()?;
        self.settle(|study| {
            study.refuse_if_archived()?;
            let (used, minutes_used) = (study.ledger().total(), study.seconds_used() / 60.0);
            let mut definition = match &extension.config {
                Some(config) => study.revised(config, extension).map_err(|fault| config.refusal(fault))?,
                None => study.definition.clone(),
            };
            let present = &study.definition;
            if let Some(more) = extension.trials {
                definition.max_trials = Some(present.max_trials.unwrap_or(0).max(used).saturating_add(more));
            }
            definition.max_trials = extension.to.or(definition.max_trials);
            if definition.max_trials.is_some_and(|budget| budget < used)
                && (extension.to.is_some() || definition.max_trials != present.max_trials)
            {
                return Err(Error::BudgetUsed(used));
            }
            if let Some(more) = extension.minutes {
                definition.max_minutes = Some(present.max_minutes.unwrap_or(0.0).max(minutes_used) + more);
            }
            // Whoever extends a study that stopped at its target wants it to go on.
            definition.stop_on_target &= !(study.ledger().is_satisfied && definition.goal == present.goal);
            Ok((vec![Event::Defined(Box::new(definition))], ()))
        })
    }

    fn revised(&self, config: &Config, extension: &Extension) -> Result<Definition> {
        let mut definition = self.definition.clone();
        if let Some(wider) = &config.space
            && !definition.space.differences(wider).is_empty()
            && !(extension.has_amounts() && definition.once_had(wider))
        {
            wider.check_widens(&definition.space)?;
            definition.former_spaces.push(std::mem::replace(&mut definition.space, wider.clone()));
        }
        let is_tried = |point: &Params| self.ledger().tried.contains(fingerprint(point));
        let mut first = Vec::new();
        for point in &definition.first {
            match definition.space.admit(point) {
                Ok(point) => first.push(point),
                Err(fault) if !is_tried(point) && config.first.is_empty() => {
                    return Err(Error::within("first")(fault));
                }
                Err(_) => {}
            }
        }
        definition.first = first;
        definition.first.extend(self.new_points(&definition, &config.first)?);
        config.revise(&mut definition, extension.is_only_config)?;
        self.check_new_goal(&definition.goal)?;
        Ok(definition)
    }

    /// Those of `points` that are neither tried nor among the first of `definition`.
    fn new_points(&self, definition: &Definition, points: &[Params]) -> Result<Vec<Params>> {
        let listed: HashSet<u64> = definition.first.iter().map(fingerprint).collect();
        let is_new = |point: &Params| {
            !listed.contains(&fingerprint(point)) && !self.ledger().tried.contains(fingerprint(point))
        };
        let admitted = points.iter().filter(|point| is_new(point)).map(|point| definition.space.admit(point));
        admitted
            .filter(|point| point.as_ref().map_or(true, is_new))
            .map(|point| point.map_err(Error::within("first")))
            .collect()
    }

    /// Has a study that is under way try the first points that a joining node brings.
    pub(super) fn add_first_points(&mut self, config: &Config) -> Result<()> {
        self.settle(|study| {
            let points =
                study.new_points(&study.definition, &config.first).map_err(|fault| config.refusal(fault))?;
            if points.is_empty() || study.ending().is_some() {
                return Ok((Vec::new(), ()));
            }
            let mut definition = study.definition.clone();
            definition.first.extend(points);
            Ok((vec![Event::Defined(Box::new(definition))], ()))
        })
    }

    /// Checks that the finished trials can be judged by `goal`.
    fn check_new_goal(&self, goal: &Goal) -> Result<()> {
        let (present, ledger) = (&self.definition.goal, self.ledger());
        let aims =
            |goal: &Goal| Vec::from_iter(goal.criteria().into_iter().map(|aim| (aim.metric, aim.direction)));
        let has_same_aims = aims(goal) == aims(present) && goal.is_relative() == present.is_relative();
        if goal == present
            || (has_same_aims && !goal.is_relative() && goal.constraints == present.constraints)
        {
            return Ok(());
        }
        let lacking = ledger.memory.complete().find(|trial| goal.check(&trial.metrics).is_err());
        let obstacle = if !has_same_aims {
            String::new()
        } else if (ledger.memory.trials().len() as u64) < ledger.finished() {
            // The ledger of a long study keeps only the trials that led under the present goal.
            format!(" after {} trials", ledger.finished())
        } else if ledger.hardware.is_mixed && LATENCIES.iter().any(|metric| goal.reads(metric)) {
            ", since its latencies come from different hardware".to_owned()
        } else {
            let Some(trial) = lacking else { return Ok(()) };
            format!(", since trial {} lacks one of those metrics", trial.number)
        };
        Err(Error::GoalChange { from: present.to_string(), to: goal.to_string(), obstacle })
    }
}
