//! An affine map of rows.

use std::ops::Range;

use super::gradient::Gradient;
use super::layout::{Factor, Layout, Start};
use super::pass::Pass;
use crate::kernels::Finish;

#[derive(Debug)]
pub struct Linear {
    matrix: Range<usize>,
    bias: Range<usize>,
    factor: usize,
    pub outputs: usize,
    learns_bias: bool,
}

impl Linear {
    pub fn new(layout: &mut Layout, prefix: &str, suffix: &str, inputs: usize, outputs: usize) -> Self {
        let matrix = layout.add_matrix(format!("{prefix}_W{suffix}"), [inputs, outputs]);
        let bias = layout.add(format!("{prefix}_b{suffix}"), [1, outputs], Start::Constant(0.0));
        let factor =
            layout.add_factor(Factor { range: matrix.clone(), inputs, outputs, is_transposed: false });
        Self { matrix, bias, factor, outputs, learns_bias: true }
    }

    /// For keys, whose bias a softmax cancels. Its gradient would be rounding errors, and Adam would turn those
    /// into full steps.
    pub fn with_fixed_bias(self) -> Self {
        Self { learns_bias: false, ..self }
    }

    pub fn forward(&self, pass: &mut Pass<'_>, input: &[f32], output: &mut [f32]) {
        let bias = &pass.weights.values[self.bias.clone()];
        pass.kernels.product(input, &pass.weights.matrices[self.factor].forward, output, Finish::Bias(bias));
    }

    pub fn forward_with_relu(&self, pass: &mut Pass<'_>, input: &[f32], output: &mut [f32]) {
        let bias = &pass.weights.values[self.bias.clone()];
        pass.kernels.product(
            input,
            &pass.weights.matrices[self.factor].forward,
            output,
            Finish::BiasRelu(bias),
        );
    }

    /// From `slopes`, the gradient of the output, adds to the weights' and finishes the input's in `output`.
    pub fn backward(
        &self,
        pass: &mut Pass<'_>,
        [input, slopes]: [&[f32]; 2],
        gradient: &mut Gradient<'_, '_>,
        output: &mut [f32],
        finish: Finish<'_>,
    ) {
        let [matrix, bias] = gradient.views([&self.matrix, &self.bias]);
        let rows = slopes.len() / self.outputs;
        pass.kernels.add_outer_products(rows, input, slopes, matrix, self.learns_bias.then_some(bias));
        pass.kernels.product(slopes, pass.transposed(self.factor), output, finish);
    }
}
