//! The smooth activations. ReLU needs no kernel, as products apply it.

use super::vector::{Isa, Vector, for_vectors};
use super::{Kernels, dispatch, dispatch_alike};

/// The nonlinearity of a feed-forward block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Activation {
    /// `max(0, x)`.
    Relu,
    /// `x` times its logistic function.
    Swish,
    /// `x` times the normal distribution function.
    Gelu,
}

/// The factor by which the activation multiplies `x`, and that factor's derivative.
#[inline(always)]
fn gate<I: Isa>(isa: I, activation: Activation, x: I::Vector) -> (I::Vector, I::Vector) {
    let (zero, one) = (isa.zero(), isa.splat(1.0));
    let size = x.max(zero - x);
    // Both functions are symmetric, so only the lower tail is computed, which cannot overflow.
    let (tail, density) = match activation {
        Activation::Relu => (zero, zero),
        Activation::Swish => {
            let decay = isa.exp(zero - size);
            let tail = decay / (one + decay);
            (tail, tail * (one - tail))
        }
        Activation::Gelu => {
            // Abramowitz and Stegun's 26.2.17, which is within 7.5e-8.
            let density = isa.exp(x * x * isa.splat(-0.5)) * isa.splat(0.398_942_3);
            let t = one / size.mul_add(isa.splat(0.231_641_9), one);
            let mut series = isa.splat(1.330_274_5);
            for term in [-1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_54] {
                series = series.mul_add(t, isa.splat(term));
            }
            (density * series * t, density)
        }
    };
    (x.if_above(zero, one - tail, tail), density)
}

impl Kernels {
    /// Writes the activation of `input` to `output`.
    pub fn activate(&self, activation: Activation, input: &[f32], output: &mut [f32]) {
        dispatch_alike!(self.cpu, |isa| for_vectors!(isa, input.len(), |at, count| {
            let x = isa.load(input, at, count);
            isa.store(output, at, count, x * gate(isa, activation, x).0);
        }));
    }

    /// Turns the gradient of [`Kernels::activate`]'s output into that of its input.
    pub fn activate_backward(&self, activation: Activation, input: &[f32], slopes: &mut [f32]) {
        dispatch!(self.cpu.simd, |isa| for_vectors!(isa, input.len(), |at, count| {
            let x = isa.load(input, at, count);
            let (factor, derivative) = gate(isa, activation, x);
            isa.store(slopes, at, count, isa.load(slopes, at, count) * x.mul_add(derivative, factor));
        }));
    }
}
