//! What a user should know of a study beyond its counts: why trials fail, and whether to trust it and go on.

use std::cmp::Reverse;
use std::collections::HashMap;

use muster_page::short;
use muster_search::{Objective, Observation, Outcome, Outlook, Point, Region};
use serde::Serialize;

use super::{History, Study};
use crate::{Result, State, Trial};

/// The rarer causes are left out.
const MAX_GROUPS: usize = 10;
const MAX_TIED: usize = 10;

/// Trials that failed in the same words, but for their numbers.
#[derive(Debug, Serialize)]
pub struct FailureGroup {
    /// How many there are.
    pub count: usize,
    /// Why, as one word.
    pub failure: String,
    /// The latest one's message.
    pub error: String,
    /// The latest one.
    pub trial: u64,
    /// Where in the space they gather, if anywhere.
    #[serde(rename = "where")]
    pub region: Option<Region>,
}

/// What stands out in a study.
#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The commonest first.
    pub failures: Vec<FailureGroup>,
    /// The best trials, if their differences may be luck.
    pub tied: Vec<u64>,
    /// Whether more trials are unlikely to pay.
    pub converged: bool,
    /// The last two in words.
    pub advice: Vec<String>,
}

/// An error less the numbers of the command's own words, which hold sizes, paths and ids. The exit status stays.
fn cause_of(trial: &Trial) -> (Option<&str>, String) {
    let error = trial.error.as_deref().unwrap_or_default();
    let (reason, words) = error.split_once(": ").unwrap_or(("", error));
    let words =
        words.split_whitespace().filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()));
    let has_status = matches!(trial.failure.as_deref(), Some("exit" | "signal"));
    let reason = if has_status && reason.is_empty() { error } else { reason };
    (trial.failure.as_deref(), words.fold(reason.to_owned(), |cause, word| cause + " " + word))
}

impl Study {
    /// Reads the whole log only if trials have failed.
    pub fn diagnosis(&mut self) -> Result<Diagnosis> {
        let history = if self.ledger().failed > 0 { self.history()? } else { History { trials: Vec::new() } };
        Ok(self.diagnosis_of(&history))
    }

    pub(crate) fn diagnosis_of(&self, history: &History) -> Diagnosis {
        Diagnosis { failures: self.failure_groups(history), ..self.outlook().unwrap_or_default() }
    }

    fn failure_groups(&self, history: &History) -> Vec<FailureGroup> {
        let mut by_cause = HashMap::<_, Vec<&Trial>>::new();
        for trial in history.trials.iter().filter(|trial| trial.state == State::Failed) {
            by_cause.entry(cause_of(trial)).or_default().push(trial);
        }
        let mut groups = Vec::from_iter(by_cause.into_values());
        groups.sort_by_key(|group| (Reverse(group.len()), group[0].number));
        let space = &self.definition.space;
        let points = |trials: &mut dyn Iterator<Item = &Trial>| -> Vec<Point> {
            trials.filter_map(|trial| space.encode(&trial.params)).collect()
        };
        let sound = points(
            &mut history.trials.iter().filter(|own| matches!(own.state, State::Complete | State::Pruned)),
        );
        let describe = |group: &Vec<&Trial>| {
            let latest = group[group.len() - 1];
            FailureGroup {
                count: group.len(),
                failure: latest.failure.clone().unwrap_or_else(|| "error".to_owned()),
                error: latest.error.clone().unwrap_or_default(),
                trial: latest.number,
                region: Region::of(space, &points(&mut group.iter().copied()), &sound),
            }
        };
        groups.iter().take(MAX_GROUPS).map(describe).collect()
    }

    /// `None` unless the study has one objective, and enough results to model.
    fn outlook(&self) -> Option<Diagnosis> {
        let Objective::Metrics(criteria) = &self.definition.goal.objective else { return None };
        let ([criterion], space) = (&criteria[..], &self.definition.space) else { return None };
        let observe = |trial: &Trial| {
            let outcome = Outcome::Scored(self.judge().score(&trial.metrics)?);
            Some((trial.number, Observation { point: space.encode(&trial.params)?, outcome, curve: None }))
        };
        let (numbers, observations): (Vec<u64>, Vec<_>) =
            self.ledger().memory.complete().filter_map(observe).unzip();
        let Outlook { scatter, tied, has_converged } = Outlook::of(space, &observations)?;
        // Repeats that agree exactly show that the scatter is no noise.
        let spread = format!("{}_sd", criterion.metric);
        let is_exact =
            self.ledger().memory.complete().all(|own| own.metrics.get(&spread).is_some_and(|sd| *sd == 0.0));
        let tied =
            Vec::from_iter(tied.iter().filter(|_| !is_exact).take(MAX_TIED).map(|&index| numbers[index]));
        let ties = (!tied.is_empty()).then(|| {
            format!(
                "The best trials {tied:?} cannot be told apart: {} scatters by about {} where the parameters do not \
                 explain it. If that is noise, the winner is partly luck; run them again with repeats.",
                criterion.metric,
                short(format!("{scatter:.1e}").parse().unwrap_or(scatter))
            )
        });
        let convergence = has_converged.then(|| {
            "More trials are unlikely to pay: the latter half brought next to nothing, and the model expects as little \
             anywhere in this space."
                .to_owned()
        });
        let advice = ties.into_iter().chain(convergence).collect();
        Some(Diagnosis { failures: Vec::new(), tied, converged: has_converged, advice })
    }
}
