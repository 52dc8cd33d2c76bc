//! Turns a summed gradient into new weights, and keeps their running average.

use rayon::prelude::*;

use super::Settings;
use super::clock::Clock;
use crate::kernels::{Adam, Buffer, Simd, Step};

/// The floats that a thread takes at a time. It is fixed, so that the norm does not depend on the threads.
const STRETCH: usize = 1 << 15;

/// What one update does to every weight, on any device.
#[derive(Clone, Copy)]
pub struct Move {
    pub step: Step,
    pub adam: Option<Adam>,
    /// The share of the way to the new weights that their average goes.
    pub averaging: f32,
}

impl Move {
    /// The update that brings training to `clock`, for a gradient that is a sum over `labels` and has `norm` per label.
    pub fn new(settings: &Settings, clock: &Clock, labels: u64, norm: f64) -> Self {
        let (share, norm) = if settings.normalises_gradient {
            ((labels as f64).recip(), norm)
        } else {
            (1.0, norm * labels as f64)
        };
        let is_clipped = settings.clip_norm > 0.0 && norm > settings.clip_norm;
        let scale = share * if is_clipped { settings.clip_norm / norm } else { 1.0 };
        let correction =
            |beta: f64| (1.0 - libm::pow((beta as f32).into(), clock.updates as f64)).recip() as f32;
        Self {
            step: Step { scale: scale as f32, rate: settings.rate.at(clock) as f32 },
            adam: settings.adam.map(|adam| Adam {
                betas: adam.betas.map(|beta| beta as f32),
                corrections: adam.betas.map(correction),
                epsilon: adam.epsilon as f32,
                decay: adam.decay as f32,
            }),
            // Early on the average forgets quickly, or it would hold the random start for thousands of updates.
            averaging: settings.averaging.max(9.0 / (clock.updates as f32 + 9.0)),
        }
    }
}

/// The optimiser's buffers, which follow the model's layout.
pub struct Optimiser {
    /// Adam's.
    moments: Option<[Buffer; 2]>,
    pub average: Option<Buffer>,
    squares: Vec<f64>,
}

impl Optimiser {
    /// Goes on with the buffers that a checkpoint had, and starts those that it lacked.
    pub fn new(
        settings: &Settings,
        values: &[f32],
        moments: Option<[Buffer; 2]>,
        average: Option<Buffer>,
    ) -> Self {
        Self {
            moments: settings.adam.map(|_| moments.unwrap_or_else(|| [values.len(); 2].map(Buffer::zeroed))),
            average: (settings.averaging > 0.0).then(|| average.unwrap_or_else(|| Buffer::copy_of(values))),
            squares: vec![0.0; values.len().div_ceil(STRETCH)],
        }
    }

    /// The two moments and the average.
    pub fn buffers(&self) -> [Option<&[f32]>; 3] {
        let moment = |which: usize| self.moments.as_ref().map(|moments| &*moments[which]);
        [moment(0), moment(1), self.average.as_deref()]
    }

    /// The norm of `gradient` times `scale`.
    pub fn norm(&mut self, simd: Simd, gradient: &[f32], scale: f32) -> f64 {
        let stretches = self.squares.par_iter_mut().zip(gradient.par_chunks(STRETCH));
        stretches.for_each(|(squares, stretch)| *squares = simd.sum_of_squares(stretch, scale));
        self.squares.iter().sum::<f64>().sqrt()
    }

    pub fn apply(
        &mut self,
        simd: Simd,
        Move { step, adam, averaging }: Move,
        gradient: &[f32],
        values: &mut [f32],
    ) {
        let stretches = values.par_chunks_mut(STRETCH).zip(gradient.par_chunks(STRETCH));
        if let (Some(adam), Some([first, second])) = (adam, &mut self.moments) {
            let moments = first.par_chunks_mut(STRETCH).zip(second.par_chunks_mut(STRETCH));
            stretches.zip(moments).for_each(|((values, gradient), moments)| {
                simd.adam(step, adam, values, gradient, moments.into())
            });
        } else {
            stretches.for_each(|(values, gradient)| simd.descend(step, values, gradient));
        }
        if let Some(average) = &mut self.average {
            let stretches = average.par_chunks_mut(STRETCH).zip(values.par_chunks(STRETCH));
            stretches.for_each(|(average, values)| simd.smooth(averaging, average, values));
        }
    }
}
