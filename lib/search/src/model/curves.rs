//! Learning curves as evidence of how trials would end.
//!
//! A report counts by how far it is behind the lead at its step. That is put on the scale of final costs, and the model
//! learns how it bears on them from the trials that went on.

use super::data::Sample;
use crate::{Curve, Observation, Outcome};

/// A report from before this share of a run is too early to count: on real curves it misleads more than it tells.
const EARLIEST_SHARE: f64 = 1.0 / 18.0;

/// The curves of a study.
pub(crate) struct Curves<'a> {
    /// The objective that they tell of.
    pub objective: usize,
    /// The step at which the longest complete one ends.
    pub length: f64,
    all: Vec<&'a Curve>,
    best_cost: f64,
    /// A difference in final costs over that in curves, which may be of another metric.
    scale: f64,
}

impl<'a> Curves<'a> {
    /// `None` until some trial has reported and run to its end.
    pub fn of(observations: &[&'a Observation]) -> Option<Self> {
        let sound = || observations.iter().filter(|seen| seen.outcome != Outcome::Failed);
        let objective = sound().find_map(|seen| Some(seen.curve.as_ref()?.0))?;
        let ends = Vec::from_iter(
            sound().filter_map(|seen| Some((seen.curve.as_ref()?.1.last()?, seen.score()?.costs[objective]))),
        );
        let length = ends.iter().map(|((step, _), _)| *step).reduce(f64::max).filter(|&step| step > 0.0)?;
        let spread = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values[values.len() * 3 / 4] - values[0]
        };
        let scale =
            spread(ends.iter().map(|end| end.1).collect()) / spread(ends.iter().map(|end| end.0.1).collect());
        let costs = sound().filter_map(|seen| Some(seen.score()?.costs[objective]));
        Some(Self {
            objective,
            length,
            all: sound().filter_map(|seen| Some(&seen.curve.as_ref()?.1)).collect(),
            best_cost: costs.fold(f64::INFINITY, f64::min),
            scale: if scale.is_normal() { scale } else { 1.0 },
        })
    }

    pub fn counts(&self, step: f64) -> bool {
        step >= EARLIEST_SHARE * self.length
    }

    /// How far `curve` is behind the lead at `step`, in the objective's units.
    fn lag(&self, curve: &Curve, step: f64) -> Option<f64> {
        let cost = curve.at(step)?;
        Some(self.scale * (cost - self.all.iter().filter_map(|other| other.at(step)).fold(cost, f64::min)))
    }

    /// The share of the other curves that are ahead of `curve`, which is one of them, at `step`.
    pub fn share_ahead(&self, curve: &Curve, step: f64) -> Option<f64> {
        let (cost, others) =
            (curve.at(step)?, Vec::from_iter(self.all.iter().filter_map(|other| other.at(step))));
        Some(others.iter().filter(|&&other| other < cost).count() as f64 / (others.len() - 1).max(1) as f64)
    }

    /// A few of a trial's reports, as samples with their values.
    pub fn glimpses(&self, seen: &'a Observation) -> Vec<(Sample<'a>, f64)> {
        let Some((curve, (last, _))) =
            seen.curve.as_ref().and_then(|(_, curve)| Some((curve, curve.last()?)))
        else {
            return Vec::new();
        };
        let first = curve.first_step().unwrap_or(last).max(EARLIEST_SHARE * self.length);
        let steps = match seen.outcome {
            Outcome::Scored(_) => vec![first, (first * last).sqrt()],
            Outcome::Running if last > 1.2 * first => vec![(last / 2.0).max(first), last],
            _ => vec![last],
        };
        let glimpse = |step: f64| {
            let earliness = ((step / self.length).ln() / EARLIEST_SHARE.ln()).max(0.0).powi(2);
            Some((Sample { point: &seen.point, earliness }, self.best_cost + self.lag(curve, step)?))
        };
        steps.into_iter().filter(|&step| self.counts(step)).filter_map(glimpse).collect()
    }
}
