//! Recording results, once each: those of the study's own trials, and those imported from elsewhere.

use std::collections::HashMap;

use muster_search::space::fingerprint;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Study;
use crate::event::Event;
use crate::{Error, Result, State, Trial, TrialLine};

/// Imports go into the log this many at a time, which bounds both the syncs and a record's size.
const IMPORTS_PER_RECORD: usize = 100;

/// What became of a result.
#[derive(Debug)]
pub enum Receipt {
    /// It is durable. The line has gained an `error` if it lacked a metric that the study needs.
    Recorded(TrialLine),
    /// The trial already had a result, which stands.
    Late,
}

impl Study {
    /// `started` with the outcome that `line` states.
    fn concluded(&self, started: Trial, line: &TrialLine) -> std::result::Result<Trial, String> {
        let metrics = line.metrics().cloned().unwrap_or_default();
        let (state, error, failure) = match (line.error(), self.definition.goal.check(&metrics)) {
            (Some(error), _) => (State::Failed, Some(error), line.text("failure")),
            _ if line.is_pruned() => (State::Pruned, None, None),
            _ if line.metrics().is_none() => {
                return Err(
                    "the line has no \"metrics\", \"error\" or \"pruned\"; pass it through trial-run first"
                        .into(),
                );
            }
            (None, Err(fault)) => (State::Failed, Some(fault), Some("metric")),
            (None, Ok(())) => (State::Complete, None, None),
        };
        Ok(Trial {
            state,
            metrics,
            error,
            failure: failure.map(str::to_owned),
            extra: line.extra(),
            ..started
        })
    }

    fn receipt(mut line: TrialLine, trial: &Trial) -> TrialLine {
        if let (None, Some(error)) = (line.error(), &trial.error) {
            line.set("error", error.as_str());
            line.set("failure", trial.failure.clone());
        }
        line
    }

    /// Records the result in `line`, unless the trial has one. Its parameters are those that the study gave out.
    pub fn record(&mut self, line: &TrialLine) -> Result<Receipt> {
        let refuse = |fault: String| Err(Error::Refused(fault));
        let Some(number) = line.number() else {
            return refuse(
                "the line has no \"trial\" number; for results from elsewhere, use --import".into(),
            );
        };
        self.transact(|study| {
            let now = study.journal.now();
            let ledger = study.ledger();
            let started = match ledger.open.get(&number) {
                Some(open) => open.trial.clone(),
                // Only the line still knows the parameters of a trial whose start was damaged.
                None if ledger.has_lost_start_of(number) => {
                    Trial { number, params: line.params().cloned().unwrap_or_default(), ..Trial::default() }
                }
                None if (1..=ledger.last_number).contains(&number) => return Ok((Vec::new(), Receipt::Late)),
                None => {
                    let fault = format!(
                        "the study {:?} has no trial {number}; take trials from tpe-suggest",
                        study.tag()
                    );
                    return Err(Error::Refused(fault));
                }
            };
            let trial = Trial {
                attempt: line.attempt().unwrap_or(started.attempt),
                node: line.text("node").map_or_else(|| started.node.clone(), str::to_owned),
                progress: ledger.curves.get(&number).and_then(|(curve, _)| curve.last()),
                finished: Some(now),
                ..study.concluded(started, line).map_err(Error::Refused)?
            };
            let receipt = Receipt::Recorded(Self::receipt(line.clone(), &trial));
            Ok((vec![Event::Finished(trial)], receipt))
        })
    }

    /// Checks a result from elsewhere against the study's space.
    pub fn check_import(&self, line: &TrialLine) -> std::result::Result<Trial, String> {
        let params = line.params().ok_or("the line has no \"params\"; give {\"params\":…,\"metrics\":…}")?;
        let node = line.text("node").unwrap_or("import").to_owned();
        let trial =
            Trial { attempt: 1, node, params: self.definition.space.admit(params)?, ..Trial::default() };
        match self.concluded(trial, line)? {
            Trial { error: Some(fault), metrics, .. }
                if !line.has_ended() && metrics.values().all(|value| !value.is_null()) =>
            {
                Err(fault)
            }
            trial => Ok(trial),
        }
    }

    /// Adds checked results under new numbers, and returns the lines of those that an earlier import did not add.
    /// `occurrences` counts equal results across the calls for one input, so that each of them is kept.
    pub fn import(
        &mut self,
        trials: Vec<Trial>,
        occurrences: &mut HashMap<u64, u64>,
    ) -> Result<Vec<TrialLine>> {
        let mut identify = |trial: Trial| {
            let content =
                xxh3_64_with_seed(&fingerprint(&trial.metrics).to_le_bytes(), fingerprint(&trial.params));
            let occurrence = occurrences.entry(content).and_modify(|count| *count += 1).or_default();
            (xxh3_64_with_seed(&occurrence.to_le_bytes(), content), trial)
        };
        let identified: Vec<(u64, Trial)> = trials.into_iter().map(&mut identify).collect();
        let mut lines = Vec::new();
        self.refresh()?;
        for batch in identified.chunks(IMPORTS_PER_RECORD) {
            loop {
                let fresh = batch.iter().filter(|(identity, _)| !self.ledger().tried.contains(*identity));
                let (events, added): (Vec<Event>, Vec<TrialLine>) = (fresh
                    .zip(self.ledger().last_number + 1..))
                .map(|((identity, trial), number)| (*identity, Trial { number, ..trial.clone() }))
                .map(|(identity, trial)| {
                    (Event::Imported { trial: trial.clone(), identity }, self.line_of(&trial))
                })
                .unzip();
                if events.is_empty() || self.try_commit(events)? {
                    lines.extend(added);
                    break;
                }
            }
        }
        self.journal.summarise_if_due();
        Ok(lines)
    }

    /// The kinds of machine that have measured latency, each with the first node that was one.
    pub fn hardware(&self) -> &std::collections::BTreeMap<String, String> {
        &self.ledger().hardware
    }
}
