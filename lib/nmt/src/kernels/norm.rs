//! Layer normalisation.

use super::vector::{Isa, Vector, for_vectors};
use super::{Kernels, dispatch, dispatch_alike};

/// Marian's.
const EPSILON: f32 = 1e-6;

/// The mean of a row, and the reciprocal of its standard deviation.
#[inline(always)]
fn moments<I: Isa>(isa: I, row: &[f32]) -> (f32, f32) {
    let (mut sum, mut squares) = (isa.zero(), isa.zero());
    for_vectors!(isa, row.len(), |at, count| {
        sum = sum + isa.load(row, at, count);
    });
    let mean = sum.sum() / row.len() as f32;
    for_vectors!(isa, row.len(), |at, count| {
        let centred = isa.load_or(row, at, count, mean) - isa.splat(mean);
        squares = centred.mul_add(centred, squares);
    });
    (mean, (squares.sum() / row.len() as f32 + EPSILON).sqrt().recip())
}

impl Kernels {
    /// Writes the rows of `input`, standardised, times `scale` plus `bias`.
    pub fn normalise(&self, input: &[f32], [scale, bias]: [&[f32]; 2], output: &mut [f32]) {
        let width = scale.len();
        dispatch_alike!(self.cpu, |isa| for (row, output) in
            input.chunks_exact(width).zip(output.chunks_exact_mut(width))
        {
            let (mean, sharpness) = moments(isa, row);
            for_vectors!(isa, width, |at, count| {
                let standard = (isa.load(row, at, count) - isa.splat(mean)) * isa.splat(sharpness);
                let scaled = standard.mul_add(isa.load(scale, at, count), isa.load(bias, at, count));
                isa.store(output, at, count, scaled);
            });
        });
    }

    /// Turns `slopes`, the gradient of [`Kernels::normalise`]'s output, into that of its input, and adds to the
    /// gradients of the scale and the bias.
    pub fn normalise_backward(
        &self,
        input: &[f32],
        scale: &[f32],
        slopes: &mut [f32],
        [scale_sums, bias_sums]: [&mut [f32]; 2],
    ) {
        let width = scale.len();
        dispatch!(self.cpu.simd, |isa| for (row, slopes) in
            input.chunks_exact(width).zip(slopes.chunks_exact_mut(width))
        {
            let (mean, sharpness) = moments(isa, row);
            let (mean, sharpness) = (isa.splat(mean), isa.splat(sharpness));
            let (mut sum, mut along) = (isa.zero(), isa.zero());
            for_vectors!(isa, width, |at, count| {
                let (standard, slope) =
                    ((isa.load(row, at, count) - mean) * sharpness, isa.load(slopes, at, count));
                isa.add_to(scale_sums, at, count, slope * standard);
                isa.add_to(bias_sums, at, count, slope);
                // The scale comes before the projection. Marian applies it after, which is wrong unless it is uniform.
                let scaled = slope * isa.load(scale, at, count);
                (sum, along) = (sum + scaled, scaled.mul_add(standard, along));
            });
            let (sum, along) = (isa.splat(sum.sum() / width as f32), isa.splat(along.sum() / width as f32));
            for_vectors!(isa, width, |at, count| {
                let standard = (isa.load(row, at, count) - mean) * sharpness;
                let scaled = isa.load(slopes, at, count) * isa.load(scale, at, count);
                isa.store(slopes, at, count, (scaled - standard.mul_add(along, sum)) * sharpness);
            });
        });
    }
}
