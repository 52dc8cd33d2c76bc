//! Trials as lines, and the whole history of a study.

use std::collections::{BTreeMap, HashSet};

use muster_search::pot::Assessment;
use muster_search::{Judge, Objective, Params, fingerprint};

use super::Study;
use crate::trial::timestamp;
use crate::{Definition, Result, State, Trial, TrialLine};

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

    /// A complete trial against the baseline, in a study that uses POT's loss.
    pub(crate) fn assess(&self, trial: &Trial) -> Option<Assessment> {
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
