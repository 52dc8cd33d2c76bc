//! Trials as lines, and the whole history of a study.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use muster_formats::spelling;
use muster_page::short;
use muster_search::Criterion;
use muster_search::pot::Assessment;
use muster_search::{Comparison, Goal, Judge, Objective, Params, fingerprint};

use super::Study;
use crate::trial::timestamp;
use crate::{Definition, Error, Result, State, Trial, TrialLine};

/// Every trial of a study.
#[derive(Debug)]
pub struct History {
    /// By number.
    pub trials: Vec<Trial>,
}

impl History {
    pub(crate) fn complete(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(|trial| trial.state == State::Complete)
    }

    /// Every metric that any trial has, in the order of their first appearance.
    pub(crate) fn metric_names(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let names = self.trials.iter().flat_map(|trial| trial.metrics.keys()).map(String::as_str);
        names.filter(|name| seen.insert(*name)).collect()
    }

    /// The best trial, or the Pareto front. If none keeps the constraints, the closest.
    pub fn best(&self, judge: Judge<'_>) -> Vec<&Trial> {
        judge.best(self.complete(), |trial| &trial.metrics)
    }

    /// The best of the complete trials that pass all `limits`, on metrics or on parameters. An objective that has a
    /// limit only breaks ties, so a limit on one of two objectives picks one trial from their front.
    pub fn best_where(&self, judge: Judge<'_>, limits: &[Comparison]) -> Result<Vec<&Trial>> {
        let value = |trial: &Trial, name: &str| trial.metrics.get(name).or(trial.params.get(name))?.as_f64();
        for Comparison { name, .. } in limits.iter().filter(|_| self.complete().next().is_some()) {
            if self.complete().all(|trial| value(trial, name).is_none()) {
                let fields = self.complete().flat_map(|trial| trial.metrics.iter().chain(&trial.params));
                let names = fields.filter(|(_, value)| value.is_number()).map(|(name, _)| name.as_str());
                let advice = spelling::advice(name, BTreeSet::from_iter(names));
                return Err(Error::NoSuchNumber { name: name.clone(), advice });
            }
        }
        let passes = |trial: &&Trial| {
            limits.iter().all(|limit| value(trial, &limit.name).is_some_and(|value| limit.holds(value)))
        };
        let front = judge.best(self.complete().filter(passes), |trial| &trial.metrics);
        let mut free = judge.goal.criteria();
        free.retain(|criterion| limits.iter().all(|limit| limit.name != criterion.metric));
        if free.is_empty() || front.len() < 2 {
            return Ok(front);
        }
        let goal = &Goal { objective: Objective::Metrics(free), constraints: BTreeMap::new() };
        Ok(Judge { goal, ..judge }.best(front, |trial| &trial.metrics))
    }
}

pub(super) fn add_point(line: &mut TrialLine, definition: &Definition, params: &Params) {
    line.set("params", params.clone());
    let typed = definition.space.as_typed(params);
    if !typed.is_empty() {
        line.set("typed", typed);
    }
    let inactive: Vec<&str> = definition.space.names().filter(|name| !params.contains_key(*name)).collect();
    if !inactive.is_empty() {
        line.set("inactive", inactive);
    }
}

impl Study {
    /// Reads the whole log.
    pub fn history(&mut self) -> Result<History> {
        let mut trials = BTreeMap::new();
        self.journal.replay(&mut |trial| drop(trials.insert(trial.number, trial)))?;
        self.adopt_definition()?;
        trials.extend(self.ledger().open.iter().map(|(&number, open)| (number, open.trial.clone())));
        for trial in trials.values_mut() {
            self.definition.complete(&mut trial.params);
        }
        Ok(History { trials: trials.into_values().collect() })
    }

    /// The best trials, without reading the whole log. `count` is at most [`crate::ledger::LEADERS`].
    pub(super) fn leaders(&self, count: usize) -> Vec<&Trial> {
        let mut ranked = self.judge().order(self.ledger().memory.complete(), |trial| &trial.metrics);
        ranked.truncate(count);
        ranked
    }

    /// `baseline` or `preset`, if `params` is that point.
    pub(crate) fn role_of(&self, params: &Params) -> Option<&'static str> {
        let roles = [("baseline", &self.definition.baseline), ("preset", &self.definition.preset)];
        let is_at = |point: &Params| fingerprint(point) == fingerprint(params);
        roles.into_iter().find_map(|(role, point)| point.as_ref().is_some_and(is_at).then_some(role))
    }

    /// The config's name for this point, or else its role.
    pub(crate) fn label_of(&self, params: &Params) -> Option<&str> {
        let mut labels = self.definition.labels.iter();
        let named = labels.find(|(_, point)| fingerprint(point) == fingerprint(params));
        named.map(|(name, _)| name.as_str()).or(self.role_of(params))
    }

    /// How far the search has come, in a line for a person.
    pub fn progress(&self) -> String {
        let goal = &self.definition.goal;
        let Some(best) = self.leaders(1).pop() else { return "no trial is complete yet".to_owned() };
        let figure = |criterion: &Criterion| {
            Some(format!("{} {}", criterion.metric, short(best.metrics.get(&criterion.metric)?.as_f64()?)))
        };
        let figures = Vec::from_iter(goal.criteria().iter().filter_map(figure)).join(", ");
        let gain = match (&goal.objective, self.assess(best)) {
            (Objective::AccuracyAndLatency(loss), Some(found)) if found.is_accurate => {
                format!(
                    ", {:.2} times {}",
                    found.speedup,
                    if loss.minimize.is_some() { "less" } else { "as fast" }
                )
            }
            _ => String::new(),
        };
        format!("the best so far is trial {}: {figures}{gain}", best.number)
    }

    /// A complete trial against the baseline, in a study that uses POT's loss.
    pub fn assess(&self, trial: &Trial) -> Option<Assessment> {
        match &self.definition.goal.objective {
            Objective::AccuracyAndLatency(loss) if trial.state == State::Complete => {
                loss.assess(&trial.metrics, &self.ledger().anchors)
            }
            _ => None,
        }
    }

    /// The line with which a trial enters a pipeline.
    pub(super) fn starting_line(&self, trial: &Trial) -> TrialLine {
        let mut line = TrialLine::default();
        line.set("store", self.address().to_string());
        line.set("study", self.tag());
        line.set("study_id", self.definition.id.as_str());
        line.set("trial", trial.number);
        line.set("attempt", trial.attempt);
        line.set("node", trial.node.as_str());
        add_point(&mut line, &self.definition, &trial.params);
        if let Some(role) = self.role_of(&trial.params) {
            line.set("role", role);
        }
        let folder = || self.folder_of(trial.number).display().to_string();
        line.set("dir", trial.dir.clone().unwrap_or_else(folder));
        line
    }

    /// Everything that is known of a trial.
    pub fn line_of(&self, trial: &Trial) -> TrialLine {
        let mut line = self.starting_line(trial);
        line.set("state", trial.state.name());
        let is_waiting = self.ledger().open.get(&trial.number).is_some_and(|open| open.holder.is_none());
        let optional = [
            ("waiting", is_waiting.then_some(true.into())),
            ("metrics", (!trial.metrics.is_empty()).then(|| trial.metrics.clone().into())),
            ("versus_baseline", self.assess(trial).and_then(|found| serde_json::to_value(found).ok())),
            ("error", trial.error.clone().map(Into::into)),
            ("failure", trial.failure.clone().map(Into::into)),
            ("pruned", (trial.state == State::Pruned).then_some(true.into())),
            ("started", trial.started.map(|at| timestamp(at).into())),
            ("finished", trial.finished.map(|at| timestamp(at).into())),
        ];
        line.0.extend(optional.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        line.0.extend(trial.extra.clone());
        line
    }
}
