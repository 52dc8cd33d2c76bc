//! How a summed gradient becomes new weights, and what is remembered from one update to the next.

use serde::{Deserialize, Serialize};

use super::checkpoint::Record;
use super::{LearningRate, Recipe};
use crate::kernels::{Adam, Buffer, Muon, Step};
use crate::{BatchSize, Dropout};

/// What an update does.
#[derive(Clone, Copy, Debug)]
pub struct Learning {
    /// The batch of all ranks.
    pub batch_size: BatchSize,
    /// Whether each epoch has an order of its own.
    pub shuffles: bool,
    /// What is dropped in a pass.
    pub dropout: Dropout,
    /// The share of each label that is spread over all words.
    pub label_smoothing: f32,
    /// Whether the gradient is the mean over a batch's labels, or else their sum.
    pub normalises_gradient: bool,
    /// The greatest norm of the gradient; 0 is none.
    pub clip_norm: f64,
    /// What turns the gradient into a step.
    pub optimiser: Optimiser,
    /// How long that is.
    pub rate: LearningRate,
    /// What of `rate` is only a placeholder.
    pub recipe: Recipe,
    /// The rate of a running average of the weights, which is validated and saved in their place; 0 is none.
    pub averaging: f32,
}

/// What turns a gradient into a step.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Optimiser {
    /// With decoupled weight `decay`.
    Adam { betas: [f64; 2], epsilon: f64, decay: f64 },
    /// Muon for the matrices inside blocks, with the first beta as its momentum; and Adam for the rest, which does
    /// not `decay`.
    Muon { betas: [f64; 2], epsilon: f64, decay: f64 },
    /// Plain gradient descent.
    Sgd,
}

/// What one update does to every weight, on any device.
#[derive(Clone, Copy)]
pub struct Move {
    pub step: Step,
    pub adam: Option<Adam>,
    /// What takes the place of both for the matrices inside blocks.
    pub muon: Option<Muon>,
    /// The share of the way to the new weights that their average goes.
    pub averaging: f32,
}

impl Move {
    /// The update after those of `record`, for a gradient that is a sum over `labels` and has `norm` per label.
    pub fn new(learning: &Learning, record: &Record, rate: f64, labels: u64, norm: f64) -> Self {
        let update = record.clock.updates + 1;
        let share = if learning.normalises_gradient { (labels as f64).recip() } else { 1.0 };
        let norm = if learning.normalises_gradient { norm } else { norm * labels as f64 };
        let is_clipped = learning.clip_norm > 0.0 && norm > learning.clip_norm;
        let scale = share * if is_clipped { learning.clip_norm / norm } else { 1.0 };
        let step = Step { scale: scale as f32, rate: rate as f32 };
        let gathered = (update - record.course.moments_since) as f64;
        let adam = |betas: [f64; 2], epsilon: f64, decay: f64| Adam {
            betas: betas.map(|beta| beta as f32),
            corrections: betas.map(|beta| (1.0 - libm::pow((beta as f32).into(), gathered)).recip() as f32),
            epsilon: epsilon as f32,
            decay: decay as f32,
        };
        // Early on the average forgets quickly, or it would hold the random start for thousands of updates.
        let averaging = learning.averaging.max(9.0 / (update as f32 + 9.0));
        let plain = Self { step, adam: None, muon: None, averaging };
        match learning.optimiser {
            Optimiser::Sgd => plain,
            Optimiser::Adam { betas, epsilon, decay } => {
                Self { adam: Some(adam(betas, epsilon, decay)), ..plain }
            }
            Optimiser::Muon { betas, epsilon, decay } => Self {
                adam: Some(adam(betas, epsilon, 0.0)),
                muon: Some(Muon {
                    step,
                    momentum: betas[0] as f32,
                    epsilon: epsilon as f32,
                    decay: decay as f32,
                }),
                ..plain
            },
        }
    }
}

/// The flat buffers that training keeps besides the weights.
#[derive(Serialize, Deserialize)]
pub struct State<T> {
    pub first_moment: Option<T>,
    pub second_moment: Option<T>,
    pub average: Option<T>,
}

impl<T> State<T> {
    pub const EMPTY: Self = Self { first_moment: None, second_moment: None, average: None };

    /// Each, with what stands before the names of its tensors in a checkpoint.
    pub fn named(&mut self) -> [(&'static str, &mut Option<T>); 3] {
        let Self { first_moment, second_moment, average } = self;
        [("first-moment/", first_moment), ("second-moment/", second_moment), ("average/", average)]
    }

    pub fn into_map<U>(self, change: impl Fn(T) -> U) -> State<U> {
        State {
            first_moment: self.first_moment.map(&change),
            second_moment: self.second_moment.map(&change),
            average: self.average.map(&change),
        }
    }

    pub fn map<'a, U>(&'a self, change: impl Fn(&'a T) -> U) -> State<U> {
        State {
            first_moment: self.first_moment.as_ref().map(&change),
            second_moment: self.second_moment.as_ref().map(&change),
            average: self.average.as_ref().map(&change),
        }
    }
}

impl State<Buffer> {
    /// Goes on with the buffers that a checkpoint had, starts those that it lacked, and drops those that are not needed.
    pub fn completed(self, learning: &Learning, weights: &[f32]) -> Self {
        let has_moments = !matches!(learning.optimiser, Optimiser::Sgd);
        let moment =
            |kept: Option<Buffer>| has_moments.then(|| kept.unwrap_or_else(|| Buffer::zeroed(weights.len())));
        let average = || self.average.unwrap_or_else(|| Buffer::copy_of(weights));
        Self {
            first_moment: moment(self.first_moment),
            second_moment: moment(self.second_moment),
            average: (learning.averaging > 0.0).then(average),
        }
    }
}
