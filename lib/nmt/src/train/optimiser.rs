//! Turns a summed gradient into new weights, and keeps their running average.

use rayon::prelude::*;

use super::Settings;
use super::clock::Clock;
use crate::Error;
use crate::kernels::{Adam, Buffer, Simd, Step};
use crate::model::Weights;

/// The floats that a thread takes at a time. It is fixed, so that the norm does not depend on the threads.
const STRETCH: usize = 1 << 15;

/// The optimiser's buffers, which follow the model's layout.
pub struct Optimiser {
    /// Adam's.
    pub moments: Option<[Buffer; 2]>,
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

    /// Applies `gradient`, a sum over `labels`, as the update that brings training to `clock`.
    /// Returns the norm of the gradient per label. If that is not finite, nothing is changed.
    pub fn update(
        &mut self,
        settings: &Settings,
        clock: &Clock,
        (gradient, labels): (&[f32], u64),
        weights: &mut Weights,
    ) -> Result<f64, Error> {
        let (simd, per_label) = (weights.simd(), (labels as f64).recip());
        let stretches = self.squares.par_iter_mut().zip(gradient.par_chunks(STRETCH));
        stretches.for_each(|(squares, stretch)| *squares = simd.sum_of_squares(stretch, per_label as f32));
        let norm = self.squares.iter().sum::<f64>().sqrt();
        if !norm.is_finite() {
            return Err(Error::Diverged { what: "gradient", update: clock.updates });
        }
        let clipping = if settings.clip_norm > 0.0 && norm > settings.clip_norm {
            settings.clip_norm / norm
        } else {
            1.0
        };
        let step = Step { scale: (per_label * clipping) as f32, rate: settings.rate.at(clock) as f32 };
        weights.change(|values| self.move_values(settings, (simd, step, clock.updates), gradient, values));
        Ok(norm)
    }

    fn move_values(
        &mut self,
        settings: &Settings,
        (simd, step, update): (Simd, Step, u64),
        gradient: &[f32],
        values: &mut [f32],
    ) {
        let stretches = values.par_chunks_mut(STRETCH).zip(gradient.par_chunks(STRETCH));
        if let (Some(adam), Some([first, second])) = (settings.adam, &mut self.moments) {
            let adam = Adam {
                betas: adam.betas.map(|beta| beta as f32),
                corrections: adam
                    .betas
                    .map(|beta| (1.0 - libm::pow((beta as f32).into(), update as f64)).recip() as f32),
                epsilon: adam.epsilon as f32,
                decay: adam.decay as f32,
            };
            let moments = first.par_chunks_mut(STRETCH).zip(second.par_chunks_mut(STRETCH));
            stretches.zip(moments).for_each(|((values, gradient), moments)| {
                simd.adam(step, adam, values, gradient, moments.into())
            });
        } else {
            stretches.for_each(|(values, gradient)| simd.descend(step, values, gradient));
        }
        if let Some(average) = &mut self.average {
            // Early on the average forgets quickly, or it would hold the random start for thousands of updates.
            let weight = settings.averaging.max(9.0 / (update as f32 + 9.0));
            let stretches = average.par_chunks_mut(STRETCH).zip(values.par_chunks(STRETCH));
            stretches.for_each(|(average, values)| simd.smooth(weight, average, values));
        }
    }
}
