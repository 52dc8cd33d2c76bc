//! Chooses the next point from the evidence so far.
//!
//! A suggestion is a function of its inputs alone, so a seed repeats a run across restarts.

mod auto;
mod parzen;
mod tpe;

use rand::SeedableRng;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::space::Random;
use crate::{Evidence, Outcome, Params, fingerprint};

/// TPE draws points at random until this many trials have ended.
const STARTUP_TRIALS: usize = 10;
/// Random draws that may all turn out tried before the space is searched in order.
const RANDOM_ATTEMPTS: usize = 200;

/// How points are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampler {
    /// The points that a Gaussian process expects most of.
    #[default]
    Auto,
    /// A multivariate tree-structured Parzen estimator.
    Tpe,
    /// Uniform draws.
    Random,
}

/// The seed for one trial's suggestion. Its number goes in, so nodes that share a seed draw from different streams.
pub fn seed_for(seed: u64, number: u64) -> u64 {
    xxh3_64_with_seed(&number.to_le_bytes(), seed)
}

impl Sampler {
    /// A point that was never tried, or `None` when a finite space is used up.
    pub fn suggest(self, evidence: &Evidence<'_>, seed: u64) -> Option<Params> {
        let random = &mut Random::seed_from_u64(seed);
        let ended = evidence.observations.iter().filter(|seen| seen.outcome != Outcome::Running).count();
        let informed = match self {
            Self::Auto => auto::ranked_candidates(evidence, ended, random),
            Self::Tpe if ended >= STARTUP_TRIALS => tpe::ranked_candidates(evidence, random),
            Self::Tpe | Self::Random => Vec::new(),
        };
        let uninformed = std::iter::repeat_with(|| evidence.space.random_point(random)).take(RANDOM_ATTEMPTS);
        let drawn = informed.into_iter().chain(uninformed).map(|point| evidence.space.decode(&point));
        drawn.chain(evidence.space.grid()).find(|params| !(evidence.is_tried)(fingerprint(params)))
    }
}
