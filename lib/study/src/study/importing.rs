//! Adding finished trials from elsewhere, once each.

use std::collections::{HashMap, HashSet};

use muster_search::space::fingerprint;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial, TrialLine};

/// Imports go into the log this many at a time, which bounds both the syncs and a record's size.
const IMPORTS_PER_RECORD: usize = 100;

/// What a result is known by. `occurrences` counts equal results, so that each of them is kept.
fn identity_of(trial: &Trial, occurrences: &mut HashMap<u64, u64>) -> u64 {
    let content = xxh3_64_with_seed(&fingerprint(&trial.metrics).to_le_bytes(), fingerprint(&trial.params));
    let occurrence = occurrences.entry(content).and_modify(|count| *count += 1).or_default();
    xxh3_64_with_seed(&occurrence.to_le_bytes(), content)
}

/// `line` with the outcome that its `state` names, in ours or in another tool's words. `None` if it has none yet.
fn with_stated_outcome(line: &TrialLine) -> std::result::Result<Option<TrialLine>, String> {
    let mut line = line.clone();
    match line.text("state").unwrap_or_default().trim().to_lowercase().trim_start_matches("trialstate.") {
        "" | "complete" | "ok" => {}
        "running" | "waiting" | "new" | "suspended" => return Ok(None),
        "pruned" => line.set("pruned", true),
        "fail" | "failed" => line
            .set("error", line.error().unwrap_or_else(|| "it had failed before it was imported".to_owned())),
        other => {
            return Err(format!("the state {other:?} is unknown; write complete, failed, pruned or running"));
        }
    }
    Ok(Some(line))
}

impl Study {
    /// Checks a result from elsewhere against the study's space. `None` for a trial that has not finished, or that
    /// ended before it had drawn all its parameters, and so is no point.
    pub fn check_import(&self, line: &TrialLine) -> std::result::Result<Option<Trial>, String> {
        let Some(line) = with_stated_outcome(line)? else { return Ok(None) };
        let given = line.params().ok_or("the line has no \"params\"; give {\"params\":…,\"metrics\":…}")?;
        // A trial of ours that ran before its space gained a parameter lists that one as inactive.
        let (space, inactive) = (&self.definition.space, HashSet::<&str>::from_iter(line.inactive()));
        let params =
            match (space.admit_without(given, |name| inactive.contains(name)), &self.definition.baseline) {
                (Ok(params), _) => params,
                (Err(_), Some(baseline)) if fingerprint(baseline) == fingerprint(given) => baseline.clone(),
                (Err(_), _) if line.has_ended() && space.admit_without(given, |_| true).is_ok() => {
                    return Ok(None);
                }
                (Err(fault), _) => return Err(fault),
            };
        let node = line.text("node").unwrap_or("import").to_owned();
        let mut trial = self.concluded(Trial { attempt: 1, node, params, ..Trial::default() }, &line)?;
        let has_gaps = trial.metrics.values().any(|value| value.is_null());
        // An empty score fails a trial that claims to be complete, and is expected of any other.
        trial.metrics.retain(|_, value| !value.is_null() || !line.has_ended());
        match trial.error {
            Some(fault) if !line.has_ended() && !has_gaps => Err(fault),
            _ => Ok(Some(trial)),
        }
    }

    /// The identities of the study's finished trials, if one of `offered` may be among them.
    fn own_results(&mut self, offered: &[(u64, Trial)]) -> Result<HashSet<u64>> {
        let tried = &self.ledger().tried;
        if !offered
            .iter()
            .any(|(identity, trial)| !tried.contains(*identity) && tried.contains(fingerprint(&trial.params)))
        {
            return Ok(HashSet::new());
        }
        let (trials, mut occurrences) = (self.history()?.trials, HashMap::new());
        let finished = trials.iter().filter(|trial| trial.state != State::Running);
        Ok(finished.map(|trial| identity_of(trial, &mut occurrences)).collect())
    }

    /// Adds checked results under new numbers, and returns the lines of those that the study did not have.
    /// `occurrences` lasts across the calls for one input.
    pub fn import(
        &mut self,
        trials: Vec<Trial>,
        occurrences: &mut HashMap<u64, u64>,
    ) -> Result<Vec<TrialLine>> {
        self.refresh()?;
        self.audit()?;
        let mut hardware = self.ledger().hardware.clone();
        (trials.iter().filter(|trial| trial.state == State::Complete))
            .try_for_each(|trial| hardware.admit(&self.definition.goal, trial))
            .map_err(Error::Refused)?;
        let mut identified: Vec<(u64, Trial)> =
            trials.into_iter().map(|trial| (identity_of(&trial, occurrences), trial)).collect();
        let own = self.own_results(&identified)?;
        identified.retain(|(identity, _)| !own.contains(identity));
        let mut lines = Vec::new();
        for batch in identified.chunks(IMPORTS_PER_RECORD) {
            loop {
                let fresh = batch.iter().filter(|(identity, _)| !self.ledger().tried.contains(*identity));
                let numbered = |((identity, trial), number): (&(u64, Trial), u64)| {
                    let trial = Trial { number, ..trial.clone() };
                    (self.line_of(&trial), Event::Imported { trial, identity: *identity })
                };
                let (added, events): (Vec<TrialLine>, Vec<Event>) =
                    fresh.zip(self.ledger().last_number + 1..).map(numbered).unzip();
                if events.is_empty() || self.try_commit(events)? {
                    lines.extend(added);
                    break;
                }
            }
        }
        self.journal.summarise_if_due();
        Ok(lines)
    }
}
