//! Changing a study that exists. Each change that is asked for is made, or else all are refused.

use std::collections::HashSet;

use muster_formats::spelling;
use muster_search::{Comparison, Goal, Judge, Params, Space, fingerprint};
use serde_json::json;

use super::reshaping::{change_space, consequences_of, give_former_values};
use super::{History, Study};
use crate::config::{Config, constrain};
use crate::event::Event;
use crate::ledger::LEADERS;
use crate::{Definition, Error, LATENCIES, Result};

/// Changes to a study. Even none resumes a study that was stopped.
#[derive(Debug, Default)]
pub struct Extension {
    /// Trials to add to the budget.
    pub trials: Option<u64>,
    /// The budget in all.
    pub to: Option<u64>,
    /// Minutes to add, counted from now if the time is up.
    pub minutes: Option<f64>,
    /// Settings to take over. Its space must keep every parameter of the present one.
    pub config: Option<Config>,
    /// Whether the config is all that was given, so that a smaller budget or an absent pruner is meant too.
    pub is_only_config: bool,
    /// Parameters in [shorthand](Space::with_shorthand), which are new or replace those of their names.
    pub params: Vec<String>,
    /// `NAME=VALUE`: what the trials that lack a parameter ran with.
    pub former_values: Vec<String>,
    /// Points to try next.
    pub first: Vec<Params>,
    /// They replace the constraints on their metrics.
    pub constraints: Vec<Comparison>,
    /// The metrics whose constraints are removed.
    pub unconstrained: Vec<String>,
}

impl Extension {
    /// Whether it names a change itself, beside any that its config makes.
    pub fn has_amounts(&self) -> bool {
        let lists = [self.params.len(), self.former_values.len(), self.first.len()];
        self.trials.or(self.to).is_some()
            || self.minutes.is_some()
            || lists.iter().chain(&[self.constraints.len(), self.unconstrained.len()]).any(|&count| count > 0)
    }
}

fn change_constraints(goal: &mut Goal, extension: &Extension) -> Result<()> {
    for name in &extension.unconstrained {
        if goal.constraints.remove(name).is_none() {
            let advice = spelling::advice(name, goal.constraints.keys().map(String::as_str));
            return Err(Error::NoSuchConstraint { name: name.clone(), advice });
        }
    }
    constrain(&mut goal.constraints, &extension.constraints)
}

impl Study {
    /// Makes the changes, and returns them in sentences.
    pub fn extend(&mut self, extension: &Extension) -> Result<Vec<String>> {
        self.settle(|study| {
            let history = study.history()?;
            study.refuse_if_archived()?;
            let (mut definition, of_trials) = study.revised(extension, &history)?;
            study.raise_budgets(&mut definition, extension)?;
            let present = &study.definition;
            // Whoever extends a study that stopped at its target wants it to go on.
            definition.stop_on_target &= !(study.ledger().is_satisfied && definition.goal == present.goal);
            let changes = [definition.changes_since(present), of_trials].concat();
            let mut leaders = Vec::new();
            if definition.goal != present.goal {
                definition.former_goals.push(present.goal.clone());
                let judge = Judge { goal: &definition.goal, ..study.judge() };
                let order = judge.order(history.complete(), |trial| &trial.metrics);
                leaders.extend(order.into_iter().take(LEADERS).map(|trial| trial.outline()));
            }
            let recalled = (!leaders.is_empty()).then_some(Event::Recalled(leaders));
            Ok(([Event::Defined(Box::new(definition))].into_iter().chain(recalled).collect(), changes))
        })
    }

    fn raise_budgets(&mut self, definition: &mut Definition, extension: &Extension) -> Result<()> {
        let (used, minutes_used) = (self.ledger().total(), self.seconds_used() / 60.0);
        let present = &self.definition;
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
        Ok(())
    }

    /// The definition with all changes but those of the budgets, and what they mean for trials.
    fn revised(&self, extension: &Extension, history: &History) -> Result<(Definition, Vec<String>)> {
        let empty = Config::default();
        let config = extension.config.as_ref().unwrap_or(&empty);
        let mut definition = self.definition.clone();
        let is_stale = |space: &&Space| {
            extension.has_amounts()
                && self.definition.once_had(space)
                && !self.definition.space.differences(space).is_empty()
        };
        if let Some(space) = config.space.as_ref().filter(|space| !is_stale(space)) {
            change_space(&mut definition, space.clone()).map_err(|fault| config.refusal(fault))?;
        }
        if !extension.params.is_empty() {
            let space = definition.space.with_shorthand(&extension.params)?;
            change_space(&mut definition, space)?;
        }
        let is_tried = |point: &Params| self.ledger().tried.contains(fingerprint(point));
        definition.first.retain(|point| !is_tried(point));
        let mut changes = give_former_values(&mut definition, &extension.former_values, history)?;
        changes.extend(consequences_of(&self.definition.space, &definition, history));
        let kept = |what: &str| format!("the {what} stays, as the config has one that the study has left");
        changes.extend(config.space.as_ref().filter(is_stale).map(|_| kept("space")));

        let offered = [&config.first[..], &extension.first].concat();
        for point in std::mem::take(&mut definition.first) {
            match definition.space.admit(&point) {
                Ok(point) => definition.first.push(point),
                Err(fault) if offered.is_empty() => return Err(Error::within("first")(fault)),
                Err(_) => changes.push(format!("{} no longer fits, and will not be tried", json!(point))),
            }
        }
        let points = self.new_points(&definition, &offered).map_err(|fault| config.refusal(fault))?;
        changes.extend(points.iter().map(|point| format!("{} will be tried next", json!(point))));
        definition.first.extend(points);

        config.revise(&mut definition, extension.is_only_config).map_err(|fault| config.refusal(fault))?;
        let is_former =
            definition.goal != self.definition.goal && definition.former_goals.contains(&definition.goal);
        if extension.has_amounts() && is_former {
            changes.push(kept("goal"));
            definition.goal = self.definition.goal.clone();
            definition.stop_on_target = self.definition.stop_on_target;
        }
        change_constraints(&mut definition.goal, extension)?;
        self.check_new_goal(&definition.goal, history).map_err(|fault| config.refusal(fault))?;
        Ok((definition, changes))
    }

    /// Those of `points` that are neither tried nor among the first of `definition`.
    fn new_points(&self, definition: &Definition, points: &[Params]) -> Result<Vec<Params>> {
        let listed: HashSet<u64> = definition.first.iter().map(fingerprint).collect();
        let is_new = |point: &Params| {
            !listed.contains(&fingerprint(point)) && !self.ledger().tried.contains(fingerprint(point))
        };
        let admit =
            |point| definition.space.admit(&definition.space.completed(point, &definition.former_values));
        let admitted = points.iter().filter(|point| is_new(point)).map(admit);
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
    fn check_new_goal(&self, goal: &Goal, history: &History) -> Result<()> {
        let (present, ledger) = (&self.definition.goal, self.ledger());
        let aims =
            |goal: &Goal| Vec::from_iter(goal.criteria().into_iter().map(|aim| (aim.metric, aim.direction)));
        let has_same_aims = aims(goal) == aims(present) && goal.is_relative() == present.is_relative();
        if goal == present
            || (has_same_aims && !goal.is_relative() && goal.constraints == present.constraints)
        {
            return Ok(());
        }
        let lacking = history.complete().find(|trial| goal.check(&trial.metrics).is_err());
        let obstacle = if !has_same_aims {
            String::new()
        } else if ledger.hardware.is_mixed && LATENCIES.iter().any(|metric| goal.reads(metric)) {
            ", since its latencies come from different hardware".to_owned()
        } else {
            let Some(trial) = lacking else { return Ok(()) };
            format!(", since trial {} lacks one of those metrics", trial.number)
        };
        Err(Error::GoalChange { from: present.to_string(), to: goal.to_string(), obstacle })
    }
}
