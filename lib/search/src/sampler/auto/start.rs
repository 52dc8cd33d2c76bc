//! The first points of a search, which are chosen before any model can be fitted.

use rand::RngExt;

use super::guess::Guess;
use crate::space::Random;
use crate::{Domain, Evidence, Point};

/// A coordinate is the one of this many draws that is furthest from those of earlier trials.
const DRAWS: usize = 4;
/// Numbers are drawn from a range this much wider, and so often lie at its ends, where a trend shows best.
const OVERREACH: f64 = 1.25;

/// The guess, with the middle of each range that it leaves open. Once that is tried, a point that fills a gap along each
/// parameter.
pub(super) fn candidates(evidence: &Evidence<'_>, guess: &Guess, random: &mut Random) -> Vec<Point> {
    let Evidence { space, observations, .. } = *evidence;
    let spread = space.point_from(|axis, domain| {
        let earlier = || observations.iter().map(|seen| seen.point[axis]).filter(|at| !at.is_nan());
        let room = |at: f64| match domain {
            Domain::Choices(_) => -(earlier().filter(|&other| other == at).count() as f64),
            Domain::Range(_) => earlier().map(|other| (other - at).abs()).fold(1.0, f64::min),
        };
        let reach = if matches!(domain, Domain::Range(_)) { OVERREACH } else { 1.0 };
        let draws = std::iter::repeat_with(|| {
            domain.coordinate_at((0.5 + reach * (random.random::<f64>() - 0.5)).clamp(0.0, 1.0))
        })
        .take(DRAWS);
        draws.max_by(|&one, &other| room(one).total_cmp(&room(other))).unwrap_or_default()
    });
    let is_at_guess = |point: &Point| {
        (0..point.len()).all(|axis| {
            point[axis].is_nan() || guess.at(axis).is_none_or(|at| (at - point[axis]).abs() < 1e-9)
        })
    };
    if observations.iter().any(|seen| is_at_guess(&seen.point)) {
        return vec![spread];
    }
    let guessed = space.point_from(|axis, domain| {
        let share = if let Domain::Range(_) = domain { 0.5 } else { random.random() };
        guess.at(axis).unwrap_or_else(|| domain.coordinate_at(share))
    });
    vec![guessed, spread]
}
