//! A study as one HTML page.

mod charts;

use std::collections::HashSet;

use muster_page::{Cell, Ink, Page, short};
use muster_search::pot::{LATENCY, SIZE};
use serde_json::Value;

use crate::{FailureGroup, History, Result, State, Status, Study, Trial};

/// A page shows at most about this many trials, so that a browser can still open it.
const MAX_SHOWN: usize = 3_000;

/// What the charts and the table are drawn from.
struct View<'a> {
    study: &'a Study,
    history: &'a History,
    /// By number: the best, the latest failures, and an even sample of the others.
    shown: Vec<&'a Trial>,
    /// The best trial, or the Pareto front.
    best: Vec<&'a Trial>,
    best_numbers: HashSet<u64>,
}

fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.as_f64().map_or_else(|| other.to_string(), short),
    }
}

impl<'a> View<'a> {
    fn new(study: &'a Study, history: &'a History) -> Self {
        let best = history.best(study.judge());
        let mut shown: Vec<&Trial> = history.trials.iter().collect();
        if shown.len() > MAX_SHOWN {
            let share = MAX_SHOWN / 3;
            let leaders =
                study.judge().order(history.complete(), |trial| &trial.metrics).into_iter().take(share);
            let is_unfinished = |trial: &&Trial| matches!(trial.state, State::Failed | State::Running);
            let unfinished = shown.iter().copied().rev().filter(is_unfinished);
            let sample = shown.iter().copied().step_by(shown.len().div_ceil(share));
            let kept: HashSet<u64> =
                leaders.chain(unfinished.take(share)).chain(sample).map(|trial| trial.number).collect();
            shown.retain(|trial| kept.contains(&trial.number));
        }
        Self { study, history, shown, best_numbers: best.iter().map(|trial| trial.number).collect(), best }
    }

    /// Whether a complete trial keeps the constraints, and under POT's loss the accuracy.
    fn is_allowed(&self, trial: &Trial) -> bool {
        self.study.judge().is_feasible(&trial.metrics)
            && self.study.assess(trial).is_none_or(|found| found.is_accurate)
    }

    fn ink(&self, trial: &Trial) -> Ink {
        match trial.state {
            State::Complete if self.best_numbers.contains(&trial.number) => Ink::Strong,
            State::Complete if self.is_allowed(trial) => Ink::Plain,
            State::Complete | State::Pruned => Ink::Weak,
            State::Failed => Ink::Bad,
            State::Running => Ink::Live,
        }
    }

    fn summary(&self, status: &Status, page: &mut Page) {
        let ending = status.ending.filter(|_| status.is_over());
        let state = ending.map_or("Running".to_owned(), |ending| format!("Over: {ending}"));
        page.paragraph(&format!("Goal: {}. Store: {}. {state}.", status.objective, status.store));
        let nodes: HashSet<&str> = self.history.trials.iter().map(|trial| trial.node.as_str()).collect();
        let budget = status.max_trials.map(|budget| format!(" of {budget}")).unwrap_or_default();
        let counts = [
            ("Complete", status.complete),
            ("Pruned", status.pruned),
            ("Failed", status.failed),
            ("Running", status.running),
        ];
        let facts = [("Trials", format!("{}{budget}", status.trials))]
            .into_iter()
            .chain(counts.map(|(name, count)| (name, count.to_string())));
        let facts = facts.chain([("Nodes", nodes.len().to_string()), ("Minutes", short(status.minutes))]);
        page.facts(facts.map(|(name, value)| (name.to_owned(), value)));

        let [best] = self.best[..] else {
            return page.paragraph(&match self.best.len() {
                0 => "No trial is complete yet.".to_owned(),
                count => format!("{count} trials are on the Pareto front."),
            });
        };
        let is_met = self.study.judge().is_satisfied(&best.metrics);
        let rank = if is_met { "Best" } else { "Closest to the goal" };
        page.heading(&format!("{rank}: trial {}", best.number));
        let needs = self.study.definition().goal.needs();
        let metrics =
            needs.iter().filter_map(|name| Some((name.clone(), plain_text(best.metrics.get(name)?))));
        let gain = if needs.iter().any(|name| name == SIZE) && !self.study.definition().goal.reads(LATENCY) {
            "Smaller by"
        } else {
            "Speed-up"
        };
        let relative = self.study.assess(best).into_iter().flat_map(|found| {
            [
                ("Accuracy drop".to_owned(), format!("{:.2}%", 100.0 * found.accuracy_drop)),
                (gain.to_owned(), format!("{:.2}×", found.speedup)),
            ]
        });
        page.facts(metrics.chain(relative));
        page.facts(best.params.iter().map(|(name, value)| (name.clone(), plain_text(value))));
    }

    fn table(&self, page: &mut Page) {
        let definition = self.study.definition();
        let (judged, others): (Vec<&str>, Vec<&str>) = (self.history.metric_names().into_iter())
            .partition(|name| definition.goal.needs().iter().any(|needed| needed == name));
        let has_loss = definition.goal.is_relative();
        let mut headings = vec!["trial", "state", "node", "seconds"];
        headings.extend(has_loss.then_some("POT loss"));
        headings.extend(judged.iter().copied().chain(definition.space.names()));
        headings.extend(["reason of failure"].iter().chain(&others));
        let number = |value: Option<f64>| value.map_or(Cell::Text(String::new()), Cell::Number);
        let cell = |value: Option<&Value>| match value {
            Some(value) if !value.is_number() => Cell::Text(plain_text(value)),
            _ => number(value.and_then(Value::as_f64)),
        };
        let row = |trial: &&Trial| {
            let role =
                self.study.label_of(&trial.params).map(|role| format!(" ({role})")).unwrap_or_default();
            let mut cells = vec![Cell::Number(trial.number as f64)];
            cells.extend([trial.state.name().to_owned() + &role, trial.node.clone()].map(Cell::Text));
            cells.push(number(trial.seconds()));
            cells.extend(has_loss.then(|| number(self.study.assess(trial).map(|found| found.loss))));
            cells.extend(judged.iter().map(|name| cell(trial.metrics.get(*name))));
            cells.extend(definition.space.names().map(|name| cell(trial.params.get(name))));
            cells.push(Cell::Text(trial.error.clone().unwrap_or_default()));
            cells.extend(others.iter().map(|name| cell(trial.metrics.get(*name))));
            (Some(self.ink(trial)), cells)
        };
        page.table(&Vec::from_iter(headings.into_iter().map(str::to_owned)), self.shown.iter().map(row));
    }
}

fn failures(groups: &[FailureGroup], page: &mut Page) {
    if groups.is_empty() {
        return;
    }
    let row = |group: &FailureGroup| {
        let place = group.region.as_ref().map_or("no pattern".to_owned(), ToString::to_string);
        let [failure, error, place] = [group.failure.clone(), group.error.clone(), place].map(Cell::Text);
        (
            None,
            vec![Cell::Number(group.count as f64), failure, error, Cell::Number(group.trial as f64), place],
        )
    };
    page.heading("Failures");
    page.table(
        &["trials", "failure", "latest error", "latest trial", "where"].map(str::to_owned),
        groups.iter().map(row),
    );
}

/// The report: history, trade-off, importance, slices, failures, timeline and a table of the trials.
pub fn report(study: &mut Study) -> Result<String> {
    let (history, status) = (study.history()?, study.status()?);
    let view = View::new(study, &history);
    let mut page = Page::new(&format!("Study {}", study.tag()));
    view.summary(&status, &mut page);
    let diagnosis = study.diagnosis_of(&history);
    diagnosis.advice.iter().for_each(|advice| page.paragraph(advice));
    if view.shown.len() < history.trials.len() {
        page.paragraph(&format!(
            "This page shows {} of the trials: the best, the latest failures and a sample. `tpe-study trials` lists all.",
            view.shown.len()
        ));
    }
    if !view.best.is_empty() {
        page.heading("Progress");
        page.charts(view.histories().into_iter().chain(view.trade_offs()));
        page.heading("Parameters");
        page.paragraph("Importance is a parameter's share of the differences between trials that the parameters explain, one at a time.");
        let (importance, slices) = view.importance_and_slices();
        page.charts([importance].into_iter().chain(slices));
    }
    failures(&diagnosis.failures, &mut page);
    if let Some(timeline) = view.timeline() {
        page.heading("Nodes");
        page.charts([timeline]);
    }
    page.heading("Trials");
    page.paragraph("Click a heading to sort.");
    view.table(&mut page);
    Ok(page.finish())
}
