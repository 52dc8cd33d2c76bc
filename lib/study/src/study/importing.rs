//! Adding finished trials from elsewhere, once each.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use muster_search::fingerprint;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Study;
use crate::event::Event;
use crate::exchange::{at_row, read_csv};
use crate::{Definition, Error, Result, State, Trial, TrialLine};

/// Imports go into the log this many at a time, which bounds both the syncs and a record's size.
const IMPORTS_PER_RECORD: usize = 100;

/// What a result is known by. `occurrences` counts equal results, so that each of them is kept.
fn identity_of(trial: &Trial, occurrences: &mut HashMap<u64, u64>) -> u64 {
    let content = xxh3_64_with_seed(&fingerprint(&trial.metrics).to_le_bytes(), fingerprint(&trial.params));
    let occurrence = occurrences.entry(content).and_modify(|count| *count += 1).or_default();
    xxh3_64_with_seed(&occurrence.to_le_bytes(), content)
}

/// `line` with the outcome that its `state` names, in ours or in another tool's words. `None` if it has none yet.
fn with_stated_outcome(line: &TrialLine) -> Result<Option<TrialLine>> {
    let mut line = line.clone();
    match line.text("state").unwrap_or_default().trim().to_lowercase().trim_start_matches("trialstate.") {
        "" | "complete" | "ok" => {}
        "running" | "waiting" | "new" | "suspended" => return Ok(None),
        "pruned" => line.set("pruned", true),
        "fail" | "failed" => line
            .set("error", line.error().unwrap_or_else(|| "it had failed before it was imported".to_owned())),
        other => return Err(Error::UnknownState(other.to_owned())),
    }
    Ok(Some(line))
}

/// The results of one input. They are checked one by one and recorded together, so that a bad file adds nothing.
pub struct Import<'a> {
    study: &'a mut Study,
    checked: Vec<Trial>,
    occurrences: HashMap<u64, u64>,
    /// How many finished trials have been committed, whether or not the study had them already.
    pub offered: usize,
}

impl<'a> Import<'a> {
    /// Starts an input.
    pub fn new(study: &'a mut Study) -> Self {
        Self { study, checked: Vec::new(), occurrences: HashMap::new(), offered: 0 }
    }

    /// Whether nothing waits to be committed.
    pub fn is_empty(&self) -> bool {
        self.checked.is_empty()
    }

    /// Checks a result against the study's space. It passes over a trial that has not finished, or that ended before
    /// it had drawn all its parameters, and so is no point.
    pub fn add(&mut self, line: &TrialLine) -> Result<()> {
        let Some(line) = with_stated_outcome(line)? else { return Ok(()) };
        let fault = "has no \"params\"; give {\"params\":…,\"metrics\":…}";
        let given = line.params().ok_or(Error::Misfit { subject: "the line", fault })?;
        let Definition { space, baseline, goal, .. } = &self.study.definition;
        // A trial of ours that ran before its space gained a parameter lists that one as inactive.
        let inactive = HashSet::<&str>::from_iter(line.inactive());
        let params = match (space.admit_without(given, |name| inactive.contains(name)), baseline) {
            (Err(_), Some(baseline)) if fingerprint(baseline) == fingerprint(given) => baseline.clone(),
            (Err(_), _) if line.has_ended() && space.admit_without(given, |_| true).is_ok() => return Ok(()),
            (admitted, _) => admitted?,
        };
        let node = line.text("node").unwrap_or("import").to_owned();
        let mut trial =
            self.study.concluded(Trial { attempt: 1, node, params, ..Trial::default() }, &line)?;
        // An empty score fails a trial that claims to be complete, and is expected of any other.
        if line.has_ended() {
            trial.metrics.retain(|_, value| !value.is_null());
        } else if !trial.metrics.values().any(|value| value.is_null()) {
            goal.check(&trial.metrics)?;
        }
        self.checked.push(trial);
        Ok(())
    }

    /// Checks the rows of a CSV export. Messages call the file `name`.
    pub fn add_csv(&mut self, path: &Path, name: &str) -> Result<()> {
        let lines = read_csv(path, name, &self.study.definition)?;
        (0..).zip(&lines).try_for_each(|(index, line)| self.add(line).map_err(at_row(name, index)))
    }

    /// Records what was checked under new numbers, and returns the lines of those that the study did not have.
    pub fn commit(&mut self) -> Result<Vec<TrialLine>> {
        let study = &mut *self.study;
        study.refresh()?;
        study.audit()?;
        let mut hardware = study.ledger().hardware.clone();
        (self.checked.iter().filter(|trial| trial.state == State::Complete))
            .try_for_each(|trial| hardware.admit(&study.definition.goal, trial))?;
        self.offered += self.checked.len();
        let identify = |trial| (identity_of(&trial, &mut self.occurrences), trial);
        let mut identified: Vec<(u64, Trial)> = self.checked.drain(..).map(identify).collect();
        let own = own_results(study, &identified)?;
        identified.retain(|(identity, _)| !own.contains(identity));
        let mut lines = Vec::new();
        for batch in identified.chunks(IMPORTS_PER_RECORD) {
            loop {
                let fresh = batch.iter().filter(|(identity, _)| !study.ledger().tried.contains(*identity));
                let numbered = |((identity, trial), number): (&(u64, Trial), u64)| {
                    let trial = Trial { number, ..trial.clone() };
                    (study.line_of(&trial), Event::Imported { trial, identity: *identity })
                };
                let (added, events): (Vec<TrialLine>, Vec<Event>) =
                    fresh.zip(study.ledger().last_number + 1..).map(numbered).unzip();
                if events.is_empty() || study.try_commit(events)? {
                    lines.extend(added);
                    break;
                }
            }
        }
        study.journal.summarise_if_due();
        Ok(lines)
    }
}

/// The identities of the study's finished trials, if one of `offered` may be among them.
fn own_results(study: &mut Study, offered: &[(u64, Trial)]) -> Result<HashSet<u64>> {
    let is_tried = |point| study.ledger().tried.contains(point);
    if !offered.iter().any(|(identity, trial)| !is_tried(*identity) && is_tried(fingerprint(&trial.params))) {
        return Ok(HashSet::new());
    }
    let mut occurrences = HashMap::new();
    let finished = study.history()?.trials.into_iter().filter(|trial| trial.state != State::Running);
    Ok(finished.map(|trial| identity_of(&trial, &mut occurrences)).collect())
}
