//! A model's parameters, and their packed copies.

use rayon::prelude::*;

use super::layout::{Factor, Layout};
use crate::backend::Backend;
use crate::gpu::GpuKernels;
use crate::kernels::{Buffer, Kernels, Simd};

/// Parameters that are ready to compute with. All threads of a device share them.
pub struct Weights<B: Backend = Kernels> {
    pub(crate) values: B::Buffer,
    matrices: Vec<Matrix<B>>,
    pub(crate) device: B::Device,
}

struct Matrix<B: Backend> {
    factor: Factor,
    forward: B::Packed,
    /// Its transpose, which only training needs.
    backward: Option<B::Packed>,
}

/// A model's weights, wherever they are.
#[derive(Clone, Copy)]
pub enum Placed<'a> {
    /// For rayon's threads.
    Cpu(&'a Weights),
    /// A copy on each GPU.
    Gpus(&'a [Weights<GpuKernels>]),
}

impl<'a> From<&'a Weights> for Placed<'a> {
    fn from(weights: &'a Weights) -> Self {
        Self::Cpu(weights)
    }
}

impl Weights {
    /// Packs `values`, which follow `layout`, on rayon's threads.
    pub fn new(layout: &Layout, values: Buffer, simd: Simd, is_for_training: bool) -> Self {
        Self::on(simd, layout, values, is_for_training)
    }

    /// The flat buffer.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The instruction set that it is packed for.
    pub fn simd(&self) -> Simd {
        self.device
    }
}

impl<B: Backend> Weights<B> {
    pub(crate) fn on(device: B::Device, layout: &Layout, values: B::Buffer, is_for_training: bool) -> Self {
        let matrix = |factor: &Factor| Matrix {
            factor: factor.clone(),
            forward: B::packed(factor.inputs, factor.outputs),
            backward: is_for_training.then(|| B::packed(factor.outputs, factor.inputs)),
        };
        let mut weights = Self { values, matrices: layout.factors.iter().map(matrix).collect(), device };
        weights.change(|_| ());
        weights
    }

    /// Changes the parameters, and packs them again.
    pub fn change(&mut self, change: impl FnOnce(&mut B::Buffer)) {
        change(&mut self.values);
        let (values, device) = (&*self.values, &self.device);
        self.matrices.par_iter_mut().with_max_len(1).for_each(|Matrix { factor, forward, backward }| {
            let values = &values[factor.range.clone()];
            rayon::join(
                || B::pack(device, forward, values, factor.is_transposed),
                || backward.as_mut().map(|backward| B::pack(device, backward, values, !factor.is_transposed)),
            );
        });
    }

    /// One of the layout's factors, as products take it.
    pub(super) fn forward(&self, factor: usize) -> (&B::Floats, &B::Packed) {
        let Matrix { factor, forward, .. } = &self.matrices[factor];
        (&self.values[factor.range.clone()], forward)
    }

    /// Its transpose.
    pub(super) fn backward(&self, factor: usize) -> (&B::Floats, &B::Packed) {
        let Matrix { factor, backward, .. } = &self.matrices[factor];
        (&self.values[factor.range.clone()], backward.as_ref().expect("the weights are packed for training"))
    }
}

impl Placed<'_> {
    /// Whether a GPU has failed, which leaves no result to be trusted.
    pub fn check(self) -> Result<(), muster_gpu::Error> {
        match self {
            Self::Cpu(_) => Ok(()),
            Self::Gpus(copies) => copies[0].device.gpu().check(),
        }
    }
}
