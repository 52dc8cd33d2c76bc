//! The `auto` sampler: a spread of first points, and then those that a model expects most of.
//!
//! Early suggestions look for the right region, and later ones mostly refine it. Once a study has more trials than a model
//! can hold, they refine in a trust region around the best ones, which costs the same however long the study is.

mod acquisition;
mod candidates;
mod guess;
mod start;

use rand::RngExt;
use rand_distr::Exp1;

use self::acquisition::Acquisition;
use self::guess::Guess;
use super::{STARTUP_TRIALS, tpe};
use crate::evidence::from_best_to_worst;
use crate::model::{self, Data, Earlier, LARGEST, MAX_OBJECTIVES, MAX_POINTS, Model, Reach, Temper, Window};
use crate::space::Random;
use crate::{Evidence, Observation, Point, Score};

/// A model takes over after this many trials. It explores so widely at first that a longer start only costs.
const FIRST_TRIALS: usize = 3;
/// The share of suggestions that refine rises to this, between these numbers of trials.
const FINE_SHARE: f64 = 0.6;
const FINE_FROM: (f64, f64) = (20.0, 50.0);
/// The share of suggestions that may extend a front far beyond its ends.
const FAR_SHARE: f64 = 0.3;
/// A trust region holds this many of the best trials, and one more for each parameter.
const LEADERS: usize = 8;
/// From this many trials on, a study is long. Its model is small and local, and TPE looks further afield now and then.
const LONG_STUDY: usize = 300;
const POINTS_IN_A_LONG_STUDY: usize = 48;
const TPE_SHARE: f64 = 0.25;
/// With more features in all processes, fewer candidates are rated, to keep a suggestion within 50 ms.
const MANY_FEATURES: usize = 500;
/// Each bound of a constraint needs a process of its own.
const MAX_BOUNDS: usize = 6;

/// One cost for each score. Objectives that are too many for a front are folded by a random Chebyshev weighting, anew for each
/// suggestion, which spreads the trials along the front (Knowles, 2006).
fn single_costs(scores: &[&Score], random: &mut Random) -> Vec<f64> {
    let cost = |score: &Score, objective: usize| score.costs[objective];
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

/// The region around the best trials.
fn trust_region(evidence: &Evidence<'_>) -> Window {
    let Evidence { space, observations, .. } = *evidence;
    let (order, eligible) = from_best_to_worst(observations);
    let count = (LEADERS + space.parameters().len()).min(eligible);
    Window::around(space, &Vec::from_iter(order[..count].iter().map(|&index| &observations[index].point)))
}

/// `None` where a model cannot be had.
fn modelled(evidence: &Evidence<'_>, ended: usize, guess: &Guess, random: &mut Random) -> Option<Vec<Point>> {
    let Evidence { space, observations, .. } = *evidence;
    let Score { costs, excesses } = observations.iter().find_map(Observation::score)?;
    let is_long = ended >= LONG_STUDY;
    if !model::suits(space) || excesses.len() > MAX_BOUNDS || (is_long && random.random_bool(TPE_SHARE)) {
        return None;
    }
    // A guess that has proved good has found the region already.
    let progress = ((ended as f64 - FINE_FROM.0) / (FINE_FROM.1 - FINE_FROM.0)).clamp(guess.trust, 1.0);
    let temper =
        if is_long || random.random_bool(FINE_SHARE * progress) { Temper::Fine } else { Temper::Bold };
    let is_local = temper == Temper::Fine && ended > MAX_POINTS;
    let window = if is_local { trust_region(evidence) } else { Window::whole(space) };
    let size = match costs.len().min(MAX_OBJECTIVES) + excesses.len() {
        _ if is_long => POINTS_IN_A_LONG_STUDY,
        ..=2 => MAX_POINTS,
        _ => MAX_POINTS * 2 / 3,
    };
    let mut data = Data::select(observations, size, |point| window.holds(space, point))?;
    if costs.len() > MAX_OBJECTIVES {
        let folded = single_costs(&Vec::from_iter(&data.scores), random);
        data.scores.iter_mut().zip(folded).for_each(|(score, cost)| score.costs = vec![cost]);
        data.curves = None;
    }
    let earlier = Earlier::fit(space, if is_local { &[] } else { evidence.earlier });
    let model = Model::fit(space, &window, temper, earlier.as_ref(), &data)?;
    let features = model.embedding.prior.width() * (model.costs.len() + excesses.len());
    let reach = if costs.len() > 1 && random.random_bool(FAR_SHARE) { Reach::Worst } else { Reach::Usual };
    let acquisition = Acquisition::new(model, &data, guess, temper, reach);
    Some(candidates::ranked(evidence, &window, &acquisition, is_long || features > MANY_FEATURES, random))
}

/// Candidates, the most promising first.
pub(super) fn ranked_candidates(evidence: &Evidence<'_>, ended: usize, random: &mut Random) -> Vec<Point> {
    let guess = Guess::of(evidence);
    let is_started = ended >= FIRST_TRIALS;
    match is_started.then(|| modelled(evidence, ended, &guess, random)).flatten() {
        Some(candidates) => candidates,
        None if ended >= STARTUP_TRIALS => tpe::ranked_candidates(evidence, random),
        None => start::candidates(evidence, &guess, random),
    }
}
