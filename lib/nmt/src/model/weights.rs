//! A model's parameters, and their packed copies.

use rayon::prelude::*;

use super::layout::{Factor, Layout};
use crate::kernels::{Buffer, Packed, Simd};

/// Parameters that are ready to compute with. All threads share them.
pub struct Weights {
    pub(super) values: Buffer,
    pub(super) matrices: Vec<Matrix>,
    simd: Simd,
}

pub struct Matrix {
    factor: Factor,
    pub forward: Packed,
    /// Its transpose, which only training needs.
    pub backward: Option<Packed>,
}

impl Weights {
    /// Packs `values`, which follow `layout`, on rayon's threads.
    pub fn new(layout: &Layout, values: Buffer, simd: Simd, is_for_training: bool) -> Self {
        let matrix = |factor: &Factor| Matrix {
            factor: factor.clone(),
            forward: Packed::new(factor.inputs, factor.outputs),
            backward: is_for_training.then(|| Packed::new(factor.outputs, factor.inputs)),
        };
        let mut weights = Self { values, matrices: layout.factors.iter().map(matrix).collect(), simd };
        weights.change(|_| ());
        weights
    }

    /// The flat buffer.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The instruction set that it is packed for.
    pub fn simd(&self) -> Simd {
        self.simd
    }

    /// Changes the parameters, and packs them again.
    pub fn change(&mut self, change: impl FnOnce(&mut Buffer)) {
        change(&mut self.values);
        let (values, simd) = (&*self.values, self.simd);
        self.matrices.par_iter_mut().with_max_len(1).for_each(|Matrix { factor, forward, backward }| {
            let values = &values[factor.range.clone()];
            let pack = |packed: &mut Packed, transposes| match transposes {
                true => packed.fill_transposed(simd, values),
                false => packed.fill(simd, values),
            };
            rayon::join(
                || pack(forward, factor.is_transposed),
                || backward.as_mut().map(|backward| pack(backward, !factor.is_transposed)),
            );
        });
    }
}
