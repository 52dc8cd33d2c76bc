//! The output layer. Logits exist for only a few rows at a time, and become their own gradient in place.

use std::ops::Range;

use super::Architecture;
use super::gradient::Gradient;
use super::layout::{Factor, Layout, Start};
use super::pass::Pass;
use crate::backend::{Backend, Floats};
use crate::kernels::Finish;

#[derive(Debug)]
pub struct Output {
    /// \[words, width\].
    matrix: Range<usize>,
    bias: Option<Range<usize>>,
    factor: usize,
    width: usize,
    words: usize,
}

impl Output {
    /// `table` is the target's embeddings.
    pub fn new(layout: &mut Layout, shape: &Architecture, table: Range<usize>) -> Self {
        let (width, words) = (shape.width, shape.words[1]);
        let matrix = if shape.ties_output {
            table.start..table.start + words * width
        } else {
            layout.add_matrix("decoder_ff_logit_out_Wt".into(), [words, width])
        };
        let bias = shape
            .has_output_bias
            .then(|| layout.add("decoder_ff_logit_out_b".into(), [1, words], Start::Constant(0.0)));
        let factor = Factor { range: matrix.clone(), inputs: width, outputs: words, is_transposed: true };
        Self { matrix, bias, factor: layout.add_factor(factor), width, words }
    }

    /// Calls `consume` with each stretch of the rows of `input`, and their logits.
    pub fn for_logits<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        input: &B::Floats,
        scratch: &mut B::Floats,
        mut consume: impl FnMut(&mut Pass<'_, B>, Range<usize>, &mut B::Floats),
    ) {
        let (weights, rows) = (pass.weights, input.len() / self.width);
        let finish = self.bias.clone().map_or(Finish::Set, |bias| Finish::Bias(&weights.values[bias]));
        for start in (0..rows).step_by(B::LOGIT_ROWS) {
            let stretch = start..rows.min(start + B::LOGIT_ROWS);
            let (input, logits) = (&input[self.floats(&stretch)], &mut scratch[..stretch.len() * self.words]);
            pass.kernels.product(input, weights.forward(self.factor), logits, finish);
            consume(pass, stretch, logits);
        }
    }

    /// Returns the summed loss of `labels`, and writes its gradient by `input` to `slopes`.
    pub fn learn<B: Backend>(
        &self,
        pass: &mut Pass<'_, B>,
        (input, labels, smoothing): (&B::Floats, &[u32], f32),
        scratch: &mut B::Floats,
        gradient: &mut Gradient<'_, '_, B>,
        slopes: &mut B::Floats,
    ) -> f64 {
        let mut loss = 0.0;
        self.for_logits(pass, input, scratch, |pass, rows, logits| {
            let bias_sums = self.bias.as_ref().map(|bias| gradient.view(bias));
            loss += pass.kernels.cross_entropy(logits, &labels[rows.clone()], smoothing, bias_sums);
            let floats = self.floats(&rows);
            let turned = pass.weights.backward(self.factor);
            pass.kernels.product(logits, turned, &mut slopes[floats.clone()], Finish::Set);
            let sums = gradient.view(&self.matrix);
            pass.kernels.add_outer_products(rows.len(), logits, &input[floats], sums, None);
        });
        loss
    }

    fn floats(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start * self.width..rows.end * self.width
    }
}
