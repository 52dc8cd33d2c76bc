//! Passes over the flat buffers of parameters and gradients.
//!
//! None fuses a multiply with an add or depends on the width of a vector, so ranks with unlike CPUs keep the
//! same weights to the bit.

use bytemuck::{cast_slice, cast_slice_mut};
use half::bf16;

use super::{Cpu, dispatch};

/// Moments below this become zero. Left to decay they would turn denormal, and slow every update.
pub(super) const NEGLIGIBLE: f32 = 1e-30;
/// The values that change their width at a time.
const BLOCK: usize = 256;

#[inline(always)]
fn widened(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// What all optimisers do in an update.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The factor of the gradient: clipping, over the count of labels if it is normalised.
    pub scale: f32,
    /// The learning rate.
    pub rate: f32,
}

/// Adam's constants in one update.
#[derive(Clone, Copy, Debug, Default)]
pub struct Adam {
    /// The decay of the first and the second moment.
    pub betas: [f32; 2],
    /// The reciprocals of the weights that the moments have gathered so far.
    pub corrections: [f32; 2],
    /// Added to the root of the second moment.
    pub epsilon: f32,
    /// Decoupled weight decay.
    pub decay: f32,
}

impl Cpu {
    /// Adds `terms` to `sums`.
    pub(crate) fn add(self, sums: &mut [f32], terms: &[f32]) {
        assert_eq!(sums.len(), terms.len());
        dispatch!(self.simd, |_| for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += term;
        });
    }

    /// The sum of the squares of `values` times `scale`.
    pub(crate) fn sum_of_squares(self, values: &[f32], scale: f32) -> f64 {
        const COLUMNS: usize = 32;
        let (mut sums, (rows, rest)) = ([0.0f32; COLUMNS], values.as_chunks::<COLUMNS>());
        dispatch!(self.simd, |_| for row in rows {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += (value * scale) * (value * scale);
            }
        });
        sums.into_iter().map(f64::from).chain(rest.iter().map(|value| f64::from(value * scale).powi(2))).sum()
    }

    /// Plain gradient descent.
    pub(crate) fn descend(self, step: Step, parameters: &mut [f32], gradient: &[f32]) {
        dispatch!(self.simd, |_| for (parameter, slope) in parameters.iter_mut().zip(gradient) {
            *parameter -= step.rate * (step.scale * slope);
        });
    }

    /// One update of Adam.
    pub(crate) fn adam(
        self,
        step: Step,
        adam: Adam,
        parameters: &mut [f32],
        gradient: &[f32],
        [first, second]: [&mut [f32]; 2],
    ) {
        let Adam { betas, corrections, epsilon, decay } = adam;
        let values = parameters.iter_mut().zip(gradient).zip(first.iter_mut().zip(second));
        dispatch!(self.simd, |_| for ((parameter, slope), (first, second)) in values {
            let slope = slope * step.scale;
            let moments = [
                betas[0] * *first + (1.0 - betas[0]) * slope,
                betas[1] * *second + (1.0 - betas[1]) * (slope * slope),
            ];
            *first = if moments[0].abs() < NEGLIGIBLE { 0.0 } else { moments[0] };
            *second = if moments[1] < NEGLIGIBLE { 0.0 } else { moments[1] };
            let direction = moments[0] * corrections[0] / ((moments[1] * corrections[1]).sqrt() + epsilon);
            *parameter -= step.rate * (direction + decay * *parameter);
        });
    }

    /// Rounds `values` to bfloat16, and leaves those in the first half of their memory.
    pub(crate) fn narrow(self, values: &mut [f32]) {
        dispatch!(self.simd, |_| for start in (0..values.len()).step_by(BLOCK) {
            let (mut block, count) = ([0; BLOCK], BLOCK.min(values.len() - start));
            for (bits, &value) in block.iter_mut().zip(&values[start..]) {
                *bits = bf16::from_f32(value).to_bits();
            }
            cast_slice_mut(values)[start..start + count].copy_from_slice(&block[..count]);
        });
    }

    /// The reverse of [`Cpu::narrow`].
    pub(crate) fn widen(self, values: &mut [f32]) {
        dispatch!(self.simd, |_| for start in (0..values.len()).step_by(BLOCK).rev() {
            let (mut block, count) = ([0; BLOCK], BLOCK.min(values.len() - start));
            block[..count].copy_from_slice(&cast_slice(values)[start..start + count]);
            values[start..].iter_mut().zip(block).for_each(|(value, bits)| *value = widened(bits));
        });
    }

    /// Adds `terms`, which are bfloat16, to `sums`.
    pub(crate) fn add_narrow(self, sums: &mut [f32], terms: &[u16]) {
        assert_eq!(sums.len(), terms.len());
        dispatch!(self.simd, |_| for (sum, &term) in sums.iter_mut().zip(terms) {
            *sum += widened(term);
        });
    }

    /// Moves `average` the share `weight` of the way to `parameters`.
    pub(crate) fn smooth(self, weight: f32, average: &mut [f32], parameters: &[f32]) {
        dispatch!(self.simd, |_| for (average, parameter) in average.iter_mut().zip(parameters) {
            *average += weight * (parameter - *average);
        });
    }
}
