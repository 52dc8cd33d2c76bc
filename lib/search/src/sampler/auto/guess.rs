//! Where the user expects good points: at the best of an earlier study, or else at the parameters' defaults.
//!
//! The guess draws the search towards it with a pull that fades with the trials (Hvarfner et al., 2022). It has none
//! if its own trial was beaten by most of the first ones.

use crate::evidence::from_best_to_worst;
use crate::{Domain, Evidence, Observation, Parameter, Point};

/// The pull, times the number of trials.
const PULL: f64 = 15.0;
/// How far off a guess usually is, as a share of a range. Another choice counts as twice that.
const USUAL_MISS: f64 = 0.15;
/// The first trials, against which the guess is judged.
const RIVALS: usize = 4;

pub(super) struct Guess {
    /// For each parameter that has one, its axis, its coordinate, and whether that is of a choice.
    places: Vec<(usize, f64, bool)>,
    /// From 0 to 1: how far it covers the parameters, and has proved good.
    pub trust: f64,
    pull: f64,
}

impl Guess {
    pub fn of(evidence: &Evidence<'_>) -> Self {
        let Evidence { space, observations, earlier, .. } = *evidence;
        let best = from_best_to_worst(earlier).0.first().map(|&index| &earlier[index].point);
        let place = |(axis, parameter): (usize, &Parameter)| {
            let at = best.map(|best| best[axis]).filter(|at| !at.is_nan()).or_else(|| parameter.guess())?;
            Some(match &parameter.domain {
                Domain::Choices(_) => (axis, at, true),
                Domain::Range(range) => (axis, range.snap(at), false),
            })
        };
        let places = space.parameters().iter().enumerate().filter_map(place).collect();
        let mut guess = Self { places, trust: 0.0, pull: 0.0 };
        if !guess.places.is_empty() {
            let share = guess.places.len() as f64 / space.parameters().len() as f64;
            let standing = guess.standing(observations);
            (guess.trust, guess.pull) =
                (share * standing, PULL * standing / observations.len().max(1) as f64);
        }
        guess
    }

    /// 1 if the trial at the guess led the first ones, and 0 if it was in their worse half.
    fn standing(&self, observations: &[Observation]) -> f64 {
        let first = &observations[..observations.len().min(RIVALS)];
        let (order, _) = from_best_to_worst(first);
        let closeness = |rank: &usize| self.log_density(&first[order[*rank]].point);
        let rank = (0..order.len()).rev().max_by(|one, other| closeness(one).total_cmp(&closeness(other)));
        (1.0 - 2.0 * rank.unwrap_or(0) as f64 / order.len().max(1) as f64).max(0.0)
    }

    /// The guessed coordinate.
    pub fn at(&self, axis: usize) -> Option<f64> {
        self.places.iter().find(|place| place.0 == axis).map(|place| place.1)
    }

    /// Its tails are heavy, since a guess may be right about most parameters and far off about one.
    fn log_density(&self, point: &Point) -> f64 {
        let term = |&(axis, at, is_choice): &(usize, f64, bool)| {
            let distance =
                if is_choice { 2.0 * USUAL_MISS * f64::from(point[axis] != at) } else { point[axis] - at };
            if point[axis].is_nan() { 0.0 } else { -(distance / USUAL_MISS).powi(2).ln_1p() }
        };
        self.places.iter().map(term).sum()
    }

    /// What it adds to the log of a point's promise.
    pub fn log_pull(&self, point: &Point) -> f64 {
        self.pull * self.log_density(point)
    }
}
