//! A config's settings, laid over those of a study that exists. Its space and its first points are the study's to check.

use muster_search::{Goal, Objective, Params, fingerprint};

use super::{Config, objective};
use crate::{Definition, Error, Mode, Result};

/// Whether `offered` is the `stored` point, perhaps with values for new parameters.
fn restates(offered: &Params, stored: &Params) -> bool {
    let shared: Params = offered.clone().into_iter().filter(|(name, _)| stored.contains_key(name)).collect();
    fingerprint(&shared) == fingerprint(stored)
}

impl Config {
    /// Puts what the config states into `definition`. Where it `stands_alone`, it may also take away.
    pub(crate) fn revise(&self, definition: &mut Definition, stands_alone: bool) -> Result<()> {
        let is_whole = stands_alone && self.space.is_some();
        let references = [
            ("baseline", &self.baseline, &definition.baseline),
            ("preset", &self.preset, &definition.preset),
        ];
        for (name, offered, stored) in references.into_iter().filter(|_| definition.fine_tunes.is_none()) {
            let Some(offered) = offered else { continue };
            let offered = definition.space.admit(offered).unwrap_or_else(|_| offered.clone());
            if !stored.as_ref().is_some_and(|stored| restates(&offered, stored)) {
                return Err(Error::Unchangeable { setting: name, reason: "trials are judged against it" });
            }
        }
        if self.mode != definition.mode && (is_whole || self.mode == Mode::Master) {
            return Err(Error::Unchangeable {
                setting: "mode",
                reason: "it decides where latency is measured",
            });
        }

        let goal = self.revised_goal(definition, is_whole);
        if goal != definition.goal || self.stop_on_target.is_some() {
            definition.stop_on_target =
                self.stop_on_target.unwrap_or(!goal.is_relative()) && goal.has_target();
        }
        definition.goal = goal;
        if self.pruner.is_some() || is_whole {
            definition.pruner =
                self.pruner.as_ref().map(|pruner| objective::pruner(pruner, &definition.goal)).transpose()?;
        }
        if self.max_trials.is_some()
            && (stands_alone || definition.max_trials.is_none_or(|budget| Some(budget) < self.max_trials))
        {
            definition.max_trials = self.max_trials;
        }
        let states_minutes = self.max_minutes.is_some() || (is_whole && self.max_trials.is_some());
        if states_minutes
            && (stands_alone || definition.max_minutes.is_none_or(|budget| Some(budget) < self.max_minutes))
        {
            definition.max_minutes = self.max_minutes;
        }
        definition.seed = self.seed.unwrap_or(definition.seed);
        definition.benchmark.extend(self.benchmark.clone());
        Ok(())
    }

    /// Whether the config names a pruner, and that is not the study's.
    pub fn has_another_pruner_than(&self, definition: &Definition) -> bool {
        let offered = self.pruner.as_ref().map(|pruner| objective::pruner(pruner, &definition.goal).ok());
        offered.is_some_and(|offered| offered != definition.pruner)
    }

    /// A config without an objective leaves the study's, which flags may have given.
    fn revised_goal(&self, definition: &Definition, is_whole: bool) -> Goal {
        let mut goal = definition.goal.clone();
        if is_whole || self.objective.is_some() || !self.constraints.is_empty() {
            goal.constraints = self.constraints.clone();
        }
        goal.objective = self.objective.clone().unwrap_or(goal.objective);
        if let Objective::AccuracyAndLatency(loss) = &mut goal.objective {
            loss.baseline_value.take_if(|_| definition.baseline.is_some());
        }
        goal
    }
}
