//! An affine map of rows.

use std::ops::Range;

use super::gradient::Gradient;
use super::layout::{Factor, Layout, Start};
use super::pass::Pass;
use crate::backend::{Backend, Floats};
use crate::kernels::Finish;

#[derive(Debug)]
pub struct Linear {
    matrix: Range<usize>,
    bias: Range<usize>,
    factor: usize,
    pub outputs: usize,
    learns_bias: bool,
    /// Whether a ReLU follows in the same product.
    pub has_relu: bool,
}

impl Linear {
    pub fn new(layout: &mut Layout, prefix: &str, suffix: &str, inputs: usize, outputs: usize) -> Self {
        let matrix = layout.add_matrix(format!("{prefix}_W{suffix}"), [inputs, outputs]);
        let bias = layout.add(format!("{prefix}_b{suffix}"), [1, outputs], Start::Constant(0.0));
        let factor =
            layout.add_factor(Factor { range: matrix.clone(), inputs, outputs, is_transposed: false });
        Self { matrix, bias, factor, outputs, learns_bias: true, has_relu: false }
    }

    /// For keys, whose bias a softmax cancels. Its gradient would be rounding errors, and Adam would turn those
    /// into full steps.
    pub fn with_fixed_bias(self) -> Self {
        Self { learns_bias: false, ..self }
    }

    pub fn forward<B: Backend>(&self, pass: &mut Pass<'_, B>, input: &B::Floats, output: &mut B::Floats) {
        let bias = &pass.weights.values[self.bias.clone()];
        let finish = if self.has_relu { Finish::BiasRelu(bias) } else { Finish::Bias(bias) };
        pass.kernels.product(input, pass.weights.forward(self.factor), output, finish);
    }

    /// From `slopes`, the gradient of the output, adds to the weights' and finishes the input's in `output`.
    pub fn backward<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        [input, slopes]: [&B::Floats; 2],
        gradient: &mut Gradient<'_, '_, B>,
        output: &mut B::Floats,
        finish: Finish<'_, B::Floats>,
    ) {
        let [matrix, bias] = gradient.views([&self.matrix, &self.bias]);
        let rows = slopes.len() / self.outputs;
        pass.kernels.add_outer_products(rows, input, slopes, matrix, self.learns_bias.then_some(bias));
        pass.kernels.product(slopes, pass.weights.backward(self.factor), output, finish);
    }
}
