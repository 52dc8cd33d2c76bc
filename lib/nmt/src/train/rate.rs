//! The learning rate over a run.

use serde::{Deserialize, Serialize};

use super::clock::{Clock, Period};

/// The learning rate: a linear warm-up, times each decay that is asked for.
#[derive(Clone, Copy, Debug)]
pub struct LearningRate {
    /// The rate that warm-up starts from.
    pub first: f64,
    /// The one that it ends at.
    pub peak: f64,
    /// How long it takes.
    pub warm_up: Period,
    /// The rate falls as the root of this over the time.
    pub decay: Period,
    /// When it starts to, in the same unit.
    pub decay_start: Period,
    /// Over this last share of the run, it falls in a line to zero.
    pub final_decay: f64,
    /// It also falls in steps.
    pub cuts: Option<Cuts>,
}

/// Marian's `lr-decay`.
#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    /// What each multiplies the rate by.
    pub factor: f64,
    /// When one comes.
    pub times: CutTimes,
    /// Whether the warm-up then starts again.
    pub repeats_warm_up: bool,
    /// Whether the optimiser then forgets its moments.
    pub resets_optimiser: bool,
}

/// When the rate is cut. A count of 0 is never reached.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum CutTimes {
    /// After the update `start`, and then after `every` so many.
    Updates { start: u64, every: u64 },
    /// Whenever the first metric has stalled for a multiple of this.
    Stalls(u64),
    /// As each epoch begins: from the `epoch`th on, or once there were so many `updates`, or so many `stalls` in a row.
    Epochs { epoch: u64, updates: u64, stalls: u64 },
}

/// What the cuts have done so far. Checkpoints hold it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Course {
    factor: f64,
    warming_since: Clock,
    /// The update after which the optimiser's moments were last zero.
    pub moments_since: u64,
    most_stalls: u64,
}

impl Default for Course {
    fn default() -> Self {
        Self { factor: 1.0, warming_since: Clock::default(), moments_since: 0, most_stalls: 0 }
    }
}

impl LearningRate {
    /// The rate of the update that brings training to `clock`, and that starts with the share `passed` of the run.
    pub(super) fn at(&self, clock: &Clock, passed: f64, course: &Course) -> f64 {
        let mut rate = self.peak;
        let warmed = self.warm_up.read(clock) - self.warm_up.read(&course.warming_since);
        if warmed < self.warm_up.length {
            rate = self.first + (rate - self.first) * warmed as f64 / self.warm_up.length as f64;
        }
        if self.decay.length > 0 {
            let since = self.decay.read(clock).saturating_sub(self.decay_start.length);
            rate *= (self.decay.length as f64 / (self.decay.length + since) as f64).sqrt();
        }
        if self.final_decay > 0.0 {
            rate *= ((1.0 - passed) / self.final_decay).clamp(0.0, 1.0);
        }
        rate * course.factor
    }
}

impl Cuts {
    /// Cuts the rate if the update from `before` to `after` calls for that, and says whether it did. `stalls` is the
    /// first metric's count, if it has just stalled again.
    pub(super) fn follow(
        &self,
        course: &mut Course,
        [before, after]: [&Clock; 2],
        stalls: Option<u64>,
    ) -> bool {
        let reaches = |count: u64, start: u64| (1..=count).contains(&start);
        course.most_stalls = course.most_stalls.max(stalls.unwrap_or(0));
        let is_due = match self.times {
            CutTimes::Updates { start, every } => {
                reaches(after.updates, start) && every > 0 && (after.updates - start).is_multiple_of(every)
            }
            CutTimes::Stalls(every) => stalls.is_some_and(|stalls| stalls.is_multiple_of(every)),
            CutTimes::Epochs { epoch, updates, stalls } => {
                after.place.epochs > before.place.epochs
                    && (reaches(after.place.epochs + 1, epoch)
                        || reaches(after.updates, updates)
                        || reaches(course.most_stalls, stalls))
            }
        };
        if is_due {
            course.factor *= self.factor;
            course.warming_since = if self.repeats_warm_up { *after } else { course.warming_since };
            course.moments_since = if self.resets_optimiser { after.updates } else { course.moments_since };
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_warms_up_holds_and_decays() {
        let [warm_up, decay, decay_start] = ["10u", "100u", "50u"].map(|text| text.parse().unwrap());
        let rate =
            LearningRate { first: 0.0, peak: 2.0, warm_up, decay, decay_start, final_decay: 0.5, cuts: None };
        let at =
            |(updates, passed)| rate.at(&Clock { updates, ..Clock::default() }, passed, &Course::default());
        assert_eq!(
            [(1, 0.0), (10, 0.0), (50, 0.5), (350, 0.5), (350, 0.75)].map(at),
            [0.2, 2.0, 2.0, 1.0, 0.5]
        );
    }
}
