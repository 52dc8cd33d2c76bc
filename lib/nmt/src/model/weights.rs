//! A model's parameters, and their packed copies.

use rayon::prelude::*;

use super::layout::{Factor, Layout};
use crate::backend::Backend;

/// Parameters that are ready to compute with. All threads of a device share them.
pub struct Weights<B: Backend> {
    pub values: B::Buffer,
    matrices: Vec<Matrix<B>>,
    pub device: B::Device,
}

struct Matrix<B: Backend> {
    factor: Factor,
    forward: B::Packed,
    /// Its transpose, which only training needs.
    backward: Option<B::Packed>,
}

impl<B: Backend> Weights<B> {
    /// Packs `values`, which follow `layout`, on rayon's threads.
    pub fn new(device: B::Device, layout: &Layout, values: B::Buffer, is_for_training: bool) -> Self {
        let matrix = |factor: &Factor| Matrix {
            factor: factor.clone(),
            forward: B::packed(&device, factor.inputs, factor.outputs),
            backward: is_for_training.then(|| B::packed(&device, factor.outputs, factor.inputs)),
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
