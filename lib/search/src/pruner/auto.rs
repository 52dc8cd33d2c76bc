//! Stops a trial that a model gives little chance of improving on the best, or of reaching the front.
//!
//! The model sees the trial's point as well as its curve. So it spares a slow start where such starts have ended well,
//! and it expects a value for each objective that is measured only after the command.

use crate::model::{self, Belief, Data, MAX_OBJECTIVES, MAX_POINTS, Model, Reach, Sample, Temper, Window};
use crate::{Curve, Median, Observation, Outcome, Point, Space};

/// The rule where a model cannot be had.
pub(super) const WITHOUT_A_MODEL: Median = Median { startup_trials: 5, warmup_steps: 0.0 };
/// The complete trials that a model of an objective without curves needs.
const MIN_FOR_A_FRONT: usize = 5;
/// The chance that a trial needs to go on. With one objective it needs more unless it is among the leading share.
const BAR: f64 = 0.1;
const BAR_IF_BEHIND: f64 = 0.6;
const LEADING_SHARE: f64 = 0.3;
/// The bar falls by a factor of e while pruned trials take the steps of this many whole runs.
const PATIENCE: f64 = 2.0;

/// Whether a trial that moved from `previous` to `step` is judged there: twice while its steps double.
pub(super) fn reaches_checkpoint(previous: Option<f64>, step: f64) -> bool {
    let rung = |step: f64| (2.0 * step.log2()).floor();
    step > 0.0 && previous.is_none_or(|previous| previous <= 0.0 || rung(previous) < rung(step))
}

/// A running trial among the others.
pub struct Setting<'a> {
    /// Where they are.
    pub space: &'a Space,
    /// Where this one is.
    pub point: Point,
    /// The others, oldest first.
    pub others: Vec<Observation>,
    /// The place among a score's costs of the objective that curves tell of.
    pub watched: usize,
}

impl Setting<'_> {
    /// The steps that pruned trials have taken since one last ran to its end.
    fn steps_without_a_result(&self) -> f64 {
        let steps =
            |seen: &Observation| if let Outcome::Pruned { step, .. } = seen.outcome { step } else { 0.0 };
        self.others.iter().rev().take_while(|seen| seen.score().is_none()).map(steps).sum()
    }

    /// `floors` are for the other objectives. `None` if there is no model to say.
    pub(super) fn judged_hopeless(self, curve: &Curve, mut floors: Vec<Option<f64>>) -> Option<bool> {
        let (step, _) = curve.last()?;
        let fruitless = self.steps_without_a_result();
        let Self { space, point, others: mut all, watched } = self;
        all.push(Observation {
            point: point.clone(),
            outcome: Outcome::Running,
            curve: Some((watched, curve.clone())),
        });
        let mut data = Data::select(&all, MAX_POINTS, |_| true).filter(|_| model::suits(space))?;
        // Trials that have not ended make no end any surer.
        (data.running, data.stopped) = Default::default();
        let (curves, objectives) = (data.curves.as_ref()?, data.scores[0].costs.len());
        if objectives > MAX_OBJECTIVES || (objectives > 1 && data.scores.len() < MIN_FOR_A_FRONT) {
            return None;
        }
        let share_ahead = curves.share_ahead(curve, step)?;
        if !curves.counts(step) || share_ahead == 0.0 {
            return Some(false);
        }
        let window = Window::whole(space);
        let model = Model::fit(space, &window, Temper::Bold, None, &data)?;
        let mut beliefs = model.beliefs(model.embedding.rows(&Sample::finals([&point])).as_ref()).remove(0);
        floors.insert(watched.min(floors.len()), None);
        for ((belief, process), floor) in beliefs.iter_mut().zip(&model.costs).zip(floors) {
            *belief = Belief {
                mean: floor.map_or(belief.mean, |floor| process.warp().apply(floor)),
                sd: if floor.is_some() { 0.0 } else { belief.sd }.hypot(process.noise_sd()),
            };
        }
        let chance = model.front(&[], Reach::Endless).map_or(1.0, |front| front.chance(&beliefs));
        // The bar sinks as the trial nears its end, and while nothing ends. So some trials always run on against the
        // odds, which is how the model learns of late bloomers.
        let bar = if objectives == 1 && share_ahead > LEADING_SHARE { BAR_IF_BEHIND } else { BAR }
            * (1.0 - step / curves.length)
            * (-fruitless / (PATIENCE * curves.length)).exp();
        Some(chance < bar)
    }
}
