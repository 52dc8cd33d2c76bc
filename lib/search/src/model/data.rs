//! Picks the trials that a model is fitted to, and sorts them by what they tell.

use super::curves::Curves;
use crate::penalty::{PENALTY_GAP, ordinary_ceiling};
use crate::{Observation, Outcome, Point, Score, evidence};

/// Keeps differences of values from overflowing.
pub(crate) const LARGEST: f64 = 1e150;
/// On a front, a model that is a thousand times larger than all others may still be wanted.
const PENALTY_GAP_ON_A_FRONT: f64 = 1e6;

/// A place at which a value is known or asked for.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub point: &'a Point,
    /// 0 at the end of a trial, and up to 1 for its first reports.
    pub earliness: f64,
}

impl<'a> Sample<'a> {
    pub fn finals(points: impl IntoIterator<Item = &'a Point>) -> Vec<Self> {
        points.into_iter().map(|point| Self { point, earliness: 0.0 }).collect()
    }
}

#[derive(Default)]
pub(crate) struct Data<'a> {
    pub scored: Vec<&'a Point>,
    pub scores: Vec<Score>,
    /// Values from the curves of the objective that `curves` names.
    pub glimpses: Vec<(Sample<'a>, f64)>,
    pub curves: Option<Curves<'a>>,
    pub failed: Vec<&'a Point>,
    pub running: Vec<&'a Point>,
    /// The latest pruned points. Their ends stay unknown, but another trial there would only be stopped again.
    pub stopped: Vec<&'a Point>,
}

/// The worst cost and excess of each kind that is a measurement, and not a penalty; `None` if no trial has a score.
fn ceilings(observations: &[Observation]) -> Option<Score> {
    let scored = observations.iter().filter_map(Observation::score);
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

impl<'a> Data<'a> {
    /// About `size` values of ended trials that are `wanted`, the best and the latest in turn, and as many running
    /// trials. `None` if no trial has a score.
    pub fn select(
        observations: &'a [Observation],
        size: usize,
        is_wanted: impl Fn(&Point) -> bool,
    ) -> Option<Self> {
        let ceilings = ceilings(observations)?;
        let is_sound = |seen: &Observation| seen.score().is_none_or(|score| !is_penalised(score, &ceilings));
        let curves = Curves::of(&Vec::from_iter(observations.iter().filter(|seen| is_sound(seen))));
        let mut data = Self { curves, ..Self::default() };
        let is_running = |index: &usize| observations[*index].outcome == Outcome::Running;
        let from_latest =
            || (0..observations.len()).rev().filter(|&index| is_wanted(&observations[index].point));
        let from_best = evidence::from_best_to_worst(observations).0.into_iter();
        let from_best = from_best.filter(|&index| is_wanted(&observations[index].point));
        let mut is_taken = vec![false; observations.len()];
        for index in
            from_best.zip(from_latest()).flat_map(<[usize; 2]>::from).filter(|index| !is_running(index))
        {
            let count = data.scored.len() + data.glimpses.len() + data.failed.len();
            if count < size && !std::mem::replace(&mut is_taken[index], true) {
                data.add(&observations[index], is_sound(&observations[index]));
            }
        }
        from_latest()
            .filter(is_running)
            .take(size / 2)
            .for_each(|index| data.add(&observations[index], true));
        let is_pruned = |seen: &&Observation| matches!(seen.outcome, Outcome::Pruned { .. });
        let pruned = from_latest().map(|index| &observations[index]).filter(is_pruned);
        data.stopped = pruned.take(size / 4).map(|seen| &seen.point).collect();
        (!data.scored.is_empty()).then_some(data)
    }

    fn add(&mut self, seen: &'a Observation, is_sound: bool) {
        let bounded = |values: &[f64]| values.iter().map(|value| value.clamp(-LARGEST, LARGEST)).collect();
        let has_curve = is_sound && seen.outcome != Outcome::Failed;
        let mut glimpses =
            self.curves.as_ref().filter(|_| has_curve).map_or(Vec::new(), |own| own.glimpses(seen));
        glimpses.retain(|(_, value)| value.abs() < LARGEST);
        match &seen.outcome {
            Outcome::Scored(Score { costs, excesses }) if is_sound => {
                self.scored.push(&seen.point);
                self.scores.push(Score { costs: bounded(costs), excesses: bounded(excesses) });
            }
            Outcome::Running => self.running.push(&seen.point),
            Outcome::Pruned { .. } if !glimpses.is_empty() => {}
            // Without a curve, a pruned trial only marks a place to stay away from, as a failed one does.
            _ => self.failed.push(&seen.point),
        }
        self.glimpses.extend(glimpses);
    }

    /// Every sample, to show an embedding what it must hold.
    pub fn samples(&self) -> Vec<Sample<'a>> {
        let mut samples = Sample::finals([&self.scored[..], &self.failed, &self.running].concat());
        samples.extend(self.glimpses.iter().map(|(sample, _)| *sample));
        samples
    }
}
