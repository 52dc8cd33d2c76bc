//! Chooses the next point from the evidence so far.
//!
//! A suggestion is a function of its inputs alone, so a seed repeats a run across restarts.

mod gp;
mod parzen;
mod tpe;

use rand::{RngExt, SeedableRng};

use crate::Params;
use crate::ranking::Score;
use crate::space::{Point, Space, fingerprint};

/// A generator whose stream is fixed across releases and machines.
type Random = rand_pcg::Pcg64Mcg;

/// Points are drawn at random until this many trials have ended.
const STARTUP_TRIALS: usize = 10;
/// Random draws that may all turn out tried before the space is searched in order.
const RANDOM_ATTEMPTS: usize = 200;

/// How points are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampler {
    /// TPE's candidates ranked by a Gaussian process while trials are few, and then TPE alone.
    #[default]
    Auto,
    /// A multivariate tree-structured Parzen estimator.
    Tpe,
    /// Uniform draws.
    Random,
}

/// What is known of a point.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It ran to the end.
    Scored(Score),
    /// It was stopped early at `step`, with `cost` as its best so far.
    #[allow(missing_docs)]
    Pruned { step: f64, cost: f64 },
    /// Its command failed.
    Failed,
    /// Some node is running it.
    Running,
}

/// One trial, as a sampler sees it.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Where it is.
    pub point: Point,
    /// How it went.
    pub outcome: Outcome,
}

/// Everything that a suggestion depends on.
pub struct Evidence<'a> {
    /// Where to search.
    pub space: &'a Space,
    /// Trials, oldest first. A long study passes a bounded selection.
    pub observations: &'a [Observation],
    /// Whether a point with this fingerprint was ever started.
    pub is_tried: &'a dyn Fn(u64) -> bool,
}

impl Evidence<'_> {
    fn first_untried(&self, points: impl IntoIterator<Item = Point>) -> Option<Params> {
        points
            .into_iter()
            .map(|point| self.space.decode(&point))
            .find(|params| !(self.is_tried)(fingerprint(params)))
    }
}

fn random_point(space: &Space, random: &mut Random) -> Point {
    space.point_from(|_, domain| domain.coordinate_at(random.random()))
}

impl Sampler {
    /// A point that was never tried, or `None` when a finite space is used up.
    pub fn suggest(self, evidence: &Evidence<'_>, seed: u64) -> Option<Params> {
        let random = &mut Random::seed_from_u64(seed);
        let ended = evidence.observations.iter().filter(|seen| seen.outcome != Outcome::Running).count();
        let informed = match self {
            _ if ended < STARTUP_TRIALS => Vec::new(),
            Self::Auto => gp::ranked_candidates(evidence, random)
                .unwrap_or_else(|| tpe::ranked_candidates(evidence, random)),
            Self::Tpe => tpe::ranked_candidates(evidence, random),
            Self::Random => Vec::new(),
        };
        let uninformed =
            std::iter::repeat_with(|| random_point(evidence.space, random)).take(RANDOM_ATTEMPTS);
        (evidence.first_untried(informed.into_iter().chain(uninformed)))
            .or_else(|| evidence.space.grid().find(|params| !(evidence.is_tried)(fingerprint(params))))
    }
}
