//! The `auto` sampler while trials are few: TPE's draws, and moves around the best trials, ranked by a Gaussian process.
//!
//! TPE knows where the good trials are, but not which way is downhill. The process does, at a cost that is cubic in
//! its points, so it sees a bounded number of them and gives way to TPE in a long study.

mod acquisition;
mod embedding;
mod process;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use self::acquisition::{Acquisition, Data};
use self::embedding::Embedding;
use super::tpe;
use crate::penalty::{PENALTY_GAP, ordinary_ceiling};
use crate::space::Random;
use crate::{Domain, Evidence, Observation, Outcome, Point, Score, Space};

/// From this many trials on, TPE works alone.
const MAX_TRIALS: usize = 300;
const MIN_SCORED: usize = 5;
/// The process sees at most this many ended trials, the best and the latest, and as many running ones.
const MAX_POINTS: usize = 112;
const MAX_FEATURES: usize = 400;
/// Each bound of a constraint needs a process of its own.
const MAX_BOUNDS: usize = 6;
/// Keeps differences of values from overflowing.
const LARGEST: f64 = 1e150;
/// On a front, a model that is a thousand times larger than all others may still be wanted.
const PENALTY_GAP_ON_A_FRONT: f64 = 1e6;

/// The first candidates. Each further round adds shorter moves around the most promising.
const TPE_DRAWS: usize = 80;
const UNIFORM_DRAWS: usize = 20;
const MOVES: usize = 150;
const ROUNDS: usize = 4;
/// The longest move as a share of a range, and the shortest as a share of that.
const REACH: f64 = 0.3;
const SHORTEST_MOVE: f64 = 0.01;
/// Every other suggestion discounts the model's uncertainty by this, to refine what is known.
const REFINING_EXPLORATION: f64 = 0.3;

/// One cost for each score. Several objectives are folded by a random Chebyshev weighting, anew for each
/// suggestion, which spreads the trials along the front (Knowles, 2006).
fn single_costs(scores: &[&Score], random: &mut Random) -> Vec<f64> {
    let cost = |score: &Score, objective: usize| score.costs[objective].clamp(-LARGEST, LARGEST);
    if scores[0].costs.len() == 1 {
        return scores.iter().map(|score| cost(score, 0)).collect();
    }
    let front = crate::ranking::front(scores);
    let basis: Vec<&Score> =
        if front.len() > 2 { front.iter().map(|&index| scores[index]).collect() } else { scores.to_vec() };
    let scale = |objective: usize| {
        let costs = basis.iter().map(|score| cost(score, objective));
        let (low, high) = (costs.clone().fold(f64::MAX, f64::min), costs.fold(f64::MIN, f64::max));
        (low, random.sample::<f64, _>(Exp1) / (high - low).max(1.0 / LARGEST))
    };
    let scales: Vec<(f64, f64)> = (0..scores[0].costs.len()).map(scale).collect();
    let fold = |score: &&Score| {
        let terms =
            (0..).zip(&scales).map(|(objective, (low, weight))| weight * (cost(score, objective) - low));
        (terms.clone().fold(f64::MIN, f64::max) + 0.05 * terms.sum::<f64>()).min(LARGEST)
    };
    scores.iter().map(fold).collect()
}

/// The worst cost and excess of each kind that is a measurement, and not a penalty; `None` if no trial has a score.
fn ceilings(observations: &[Observation]) -> Option<Score> {
    let scored = observations.iter().filter_map(|seen| match &seen.outcome {
        Outcome::Scored(score) => Some(score),
        _ => None,
    });
    let first = scored.clone().next()?;
    let ceiling =
        |of: &dyn Fn(&Score) -> f64, gap| ordinary_ceiling(&scored.clone().map(of).collect::<Vec<_>>(), gap);
    let gap = if first.costs.len() == 1 { PENALTY_GAP } else { PENALTY_GAP_ON_A_FRONT };
    Some(Score {
        costs: (0..first.costs.len())
            .map(|objective| ceiling(&|score| score.costs[objective], gap))
            .collect(),
        excesses: (0..first.excesses.len())
            .map(|bound| ceiling(&|score| score.excesses[bound], PENALTY_GAP).max(0.0))
            .collect(),
    })
}

fn is_penalised(score: &Score, ceilings: &Score) -> bool {
    let mut pairs =
        score.costs.iter().zip(&ceilings.costs).chain(score.excesses.iter().zip(&ceilings.excesses));
    pairs.any(|(value, ceiling)| value > ceiling)
}

/// The trials that the process is fitted to; `None` if too few have a score.
fn select<'a>(observations: &'a [Observation], random: &mut Random) -> Option<Data<'a>> {
    let (order, _) = tpe::from_best_to_worst(observations);
    let is_running = |index: &usize| observations[*index].outcome == Outcome::Running;
    let mut chosen: Vec<usize> =
        order.into_iter().filter(|index| !is_running(index)).take(MAX_POINTS / 2).collect();
    let latest: Vec<usize> =
        (0..observations.len()).rev().filter(|index| !is_running(index) && !chosen.contains(index)).collect();
    chosen.extend(latest.into_iter().take(MAX_POINTS / 2));
    chosen.extend((0..observations.len()).rev().filter(is_running).take(MAX_POINTS));

    let ceilings = ceilings(observations)?;
    let (mut data, mut scores, mut pruned) = (Data::default(), Vec::new(), Vec::new());
    for Observation { point, outcome } in chosen.into_iter().map(|index| &observations[index]) {
        match outcome {
            Outcome::Scored(score) if is_penalised(score, &ceilings) => &mut data.failed,
            Outcome::Scored(score) => {
                scores.push(score);
                &mut data.scored
            }
            Outcome::Pruned { .. } => &mut pruned,
            Outcome::Failed => &mut data.failed,
            Outcome::Running => &mut data.running,
        }
        .push(point);
    }
    if scores.len() < MIN_SCORED || scores[0].excesses.len() > MAX_BOUNDS {
        return None;
    }
    // A pruned trial has no final cost, and like a failed one marks a place to stay away from.
    data.failed.extend(pruned);
    data.costs = single_costs(&scores, random);
    let excesses =
        |bound: usize| scores.iter().map(|score| score.excesses[bound].clamp(-LARGEST, LARGEST)).collect();
    data.excesses = (0..scores[0].excesses.len()).map(excesses).collect();
    Some(data)
}

/// A neighbour of `from`: a few parameters or all are moved, by a distance that is log-uniform up to `reach`.
fn moved(space: &Space, from: &Point, reach: f64, random: &mut Random) -> Point {
    let axes = from.len() as f64;
    let share = axes.powf(random.random::<f64>() - 1.0);
    let distance = reach * SHORTEST_MOVE.powf(random.random());
    let certain = random.random_range(0..from.len());
    space.point_from(|axis, domain| match domain {
        _ if from[axis].is_nan() => domain.coordinate_at(random.random()),
        Domain::Choices(choices) if axis == certain || random.random_bool(share.min(2.0 / axes)) => {
            (from[axis] + random.random_range(1..choices.len().max(2)) as f64) % choices.len() as f64
        }
        Domain::Range(range) if axis == certain || random.random_bool(share) => {
            // A stepped number must be able to reach its next value.
            let cell = range.count().map_or(0.0, |count| 0.7 / count as f64);
            range.snap(
                (from[axis] + distance.max(cell) * random.sample::<f64, _>(StandardNormal)).clamp(0.0, 1.0),
            )
        }
        _ => from[axis],
    })
}

/// `count` neighbours of `parents`, of which the first ones get the most.
fn neighbours(
    space: &Space,
    parents: &[&Point],
    count: usize,
    reach: f64,
    random: &mut Random,
) -> Vec<Point> {
    let child = |_| {
        let parent = parents[(random.random::<f64>().powi(3) * parents.len() as f64) as usize];
        moved(space, parent, reach, random)
    };
    (0..count).map(child).collect()
}

/// Candidates, the most promising first; `None` where TPE should work alone.
pub(super) fn ranked_candidates(evidence: &Evidence<'_>, random: &mut Random) -> Option<Vec<Point>> {
    let Evidence { space, observations, .. } = *evidence;
    let embedding = Embedding::new(space, &observations.iter().map(|seen| &seen.point).collect::<Vec<_>>());
    if observations.len() >= MAX_TRIALS || embedding.width() > MAX_FEATURES {
        return None;
    }
    let features = embedding.axis_of_features();
    let exploration = if random.random_bool(0.5) { REFINING_EXPLORATION } else { 1.0 };
    let acquisition = Acquisition::fit(&embedding, &features, &select(observations, random)?, exploration)?;

    let (good, _) = tpe::densities(evidence);
    let mut points: Vec<Point> = std::iter::repeat_with(|| good.draw(random)).take(TPE_DRAWS).collect();
    points.extend(std::iter::repeat_with(|| space.random_point(random)).take(UNIFORM_DRAWS));
    points.extend(neighbours(space, &acquisition.leaders[..MIN_SCORED], MOVES, REACH, random));
    let mut rated = acquisition.rate(points);
    let by_promise = |one: &(f64, Point), other: &(f64, Point)| other.0.total_cmp(&one.0);
    for _ in 0..ROUNDS {
        rated.sort_by(by_promise);
        let parents: Vec<&Point> = rated.iter().take(MIN_SCORED).map(|(_, point)| point).collect();
        parents.first()?;
        let points = neighbours(space, &parents, MOVES / 3, REACH / 2.0, random);
        rated.extend(acquisition.rate(points));
    }
    rated.sort_by(by_promise);
    Some(rated.into_iter().map(|(_, point)| point).collect())
}
