//! Where each named tensor lies in the flat buffers of parameters, gradients and optimiser state.
//!
//! Tensors lie in the order of the forward pass, so the backward pass finishes the gradient from its end.

use std::ops::Range;

use muster_cpu::mix;

use crate::kernels::Buffer;

/// Each tensor starts a cache line.
pub const ALIGNMENT: usize = 16;

/// A tensor's first values.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    Constant(f32),
    /// Uniform up to this size.
    Uniform(f32),
}

/// A tensor with Marian's name and shape.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Such as `encoder_l1_self_Wq`.
    pub name: String,
    /// Matrices are \[in, out\], embeddings \[words, width\] and vectors \[1, n\].
    pub shape: [usize; 2],
    /// Its place in a flat buffer.
    pub range: Range<usize>,
    start: Start,
}

/// A weight matrix that products use, and so must be packed.
#[derive(Clone, Debug)]
pub struct Factor {
    pub range: Range<usize>,
    pub inputs: usize,
    pub outputs: usize,
    /// Whether it is stored as \[outputs, inputs\], as the output layer is.
    pub is_transposed: bool,
}

/// All tensors of a model.
#[derive(Debug, Default)]
pub struct Layout {
    pub tensors: Vec<Tensor>,
    pub(super) factors: Vec<Factor>,
    /// The floats of a flat buffer, with the zeros between tensors.
    pub length: usize,
    /// Places that draw a dropout mask.
    sites: u64,
}

impl Layout {
    /// How many values are learnt.
    pub fn parameters(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.range.len()).sum()
    }

    /// Whether `tensor` maps rows to rows inside a block, unlike a vector, the embeddings and the output layer.
    pub fn is_inner_matrix(&self, tensor: &Tensor) -> bool {
        self.factors.iter().any(|factor| factor.range == tensor.range && !factor.is_transposed)
    }

    /// Untrained weights, which depend on `seed` alone.
    pub fn initial_values(&self, seed: u64) -> Buffer {
        let mut values = Buffer::zeroed(self.length);
        for (number, tensor) in (0..).zip(&self.tensors) {
            let key = mix(!seed, number);
            for (at, value) in (0..).zip(&mut values[tensor.range.clone()]) {
                *value = match tensor.start {
                    Start::Constant(constant) => constant,
                    Start::Uniform(size) => size * ((mix(key, at) >> 40) as f32 / (1 << 23) as f32 - 1.0),
                };
            }
        }
        values
    }

    pub(super) fn add(&mut self, name: String, shape: [usize; 2], start: Start) -> Range<usize> {
        let range = self.length..self.length + shape[0] * shape[1];
        self.length = range.end.next_multiple_of(ALIGNMENT);
        self.tensors.push(Tensor { name, shape, range: range.clone(), start });
        range
    }

    /// Adds a matrix with Glorot's first values.
    pub(super) fn add_matrix(&mut self, name: String, shape: [usize; 2]) -> Range<usize> {
        self.add(name, shape, Start::Uniform((6.0 / (shape[0] + shape[1]) as f32).sqrt()))
    }

    pub(super) fn add_factor(&mut self, factor: Factor) -> usize {
        self.factors.push(factor);
        self.factors.len() - 1
    }

    pub(super) fn add_site(&mut self) -> u64 {
        self.sites += 1;
        self.sites
    }
}
