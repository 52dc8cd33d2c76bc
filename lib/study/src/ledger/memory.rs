//! The finished trials that a sampler sees: all of a short study; of a long one the best, the latest and a sample.

use muster_search::Judge;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{State, Trial};

/// This many of the best trials are never forgotten.
pub(crate) const LEADERS: usize = 100;
/// Nor are this many of the latest.
pub(crate) const LATEST: usize = 200;
const SAMPLED: usize = 100;
/// Trials are forgotten this many at a time, which spreads the cost of ranking.
const BATCH: usize = 100;

/// In the order in which they finished.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Memory(Vec<Trial>);

impl Memory {
    pub fn trials(&self) -> &[Trial] {
        &self.0
    }

    pub fn trials_mut(&mut self) -> &mut [Trial] {
        &mut self.0
    }

    /// Takes back trials that it has forgotten, as its oldest.
    pub fn recall(&mut self, mut trials: Vec<Trial>) {
        trials.retain(|trial| self.0.iter().all(|known| known.number != trial.number));
        self.0.splice(..0, trials);
    }

    pub fn complete(&self) -> impl Iterator<Item = &Trial> {
        self.0.iter().filter(|trial| trial.state == State::Complete)
    }

    pub fn forget(&mut self, number: u64) {
        self.0.retain(|trial| trial.number != number);
    }

    pub fn remember(&mut self, trial: &Trial, judge: Option<Judge<'_>>) {
        self.0.push(trial.outline());
        if let Some(judge) = judge.filter(|_| self.0.len() >= LEADERS + LATEST + SAMPLED + BATCH) {
            self.thin_out(judge);
        }
    }

    fn thin_out(&mut self, judge: Judge<'_>) {
        let ranked = judge.order(self.complete(), |trial| &trial.metrics);
        let mut kept: Vec<u64> = ranked.iter().take(LEADERS).map(|trial| trial.number).collect();
        let (older, latest) = self.0.split_at(self.0.len() - LATEST);
        kept.extend(latest.iter().map(|trial| trial.number));
        // The lowest hashes are a uniform sample of the whole history, and the same on every node.
        let mut others: Vec<u64> =
            older.iter().map(|trial| trial.number).filter(|number| !kept.contains(number)).collect();
        others.sort_by_key(|number| xxh3_64(&number.to_le_bytes()));
        kept.extend(others.into_iter().take(SAMPLED));
        self.0.retain(|trial| kept.contains(&trial.number));
    }
}
