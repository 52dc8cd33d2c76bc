//! The CPU as a back end.

use std::borrow::Cow;
use std::ops::Range;

use super::integer::Quantised;
use super::{Activation, Attended, Buffer, Candidate, Cpu, Finish, Heads, Kernels, Mask, Packed, Positions};
use crate::backend::{Backend, Floats, LiveBeams};

impl Floats for [f32] {
    fn empty<'a>() -> &'a mut Self {
        &mut []
    }

    fn len(&self) -> usize {
        self.len()
    }

    fn split_at_mut(&mut self, middle: usize) -> (&mut Self, &mut Self) {
        self.split_at_mut(middle)
    }
}

/// A weight matrix as products read it.
pub enum Factor {
    Floats(Packed),
    Bytes(Quantised),
}

/// Passes each call on to the method of the same name.
macro_rules! as_they_are {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+) => {$(
        fn $name(&mut self, $($argument: $type),*) $(-> $result)? {
            Kernels::$name(self, $($argument),*)
        }
    )+};
}

impl Backend for Kernels {
    type Device = Cpu;
    type Floats = [f32];
    type Buffer = Buffer;
    type Packed = Factor;

    /// Enough to spread the cost of reading the weights, and few enough for the cache.
    const PIECE_TOKENS: usize = 1008;
    /// Whole tiles, and one block of depth for the weights' gradient.
    const LOGIT_ROWS: usize = 252;

    fn new(cpu: &Cpu, head_width: usize, longest: usize) -> Self {
        Self::new(*cpu, head_width, longest)
    }

    fn device(&self) -> &Cpu {
        &self.cpu
    }

    fn zeroed(_: &Cpu, length: usize) -> Buffer {
        Buffer::zeroed(length)
    }

    fn packed(cpu: &Cpu, depth: usize, columns: usize) -> Factor {
        match cpu.quantises {
            true => Factor::Bytes(Quantised::new(depth, columns)),
            false => Factor::Floats(Packed::new(depth, columns)),
        }
    }

    fn pack(&cpu: &Cpu, packed: &mut Factor, matrix: &[f32], is_transposed: bool) {
        match packed {
            Factor::Floats(packed) => packed.fill(cpu, matrix, is_transposed),
            Factor::Bytes(quantised) => quantised.fill(cpu, matrix, is_transposed),
        }
    }

    fn on_host<'a>(&self, values: &'a [f32]) -> Cow<'a, [f32]> {
        values.into()
    }

    fn clear(&self, values: &mut [f32]) {
        values.fill(0.0);
    }

    fn copy(&self, to: &mut [f32], from: &[f32]) {
        to.copy_from_slice(from);
    }

    fn add(&self, sums: &mut [f32], terms: &[f32]) {
        self.cpu.add(sums, terms);
    }

    fn product(&mut self, left: &[f32], right: (&[f32], &Factor), output: &mut [f32], finish: Finish<'_>) {
        match right.1 {
            Factor::Floats(packed) => Kernels::product(self, left, packed, output, finish),
            Factor::Bytes(quantised) => self.quantised_product(left, quantised, output, finish),
        }
    }

    as_they_are! {
        add_outer_products(rows: usize, left: &[f32], right: &[f32], sums: &mut [f32], column_sums: Option<&mut [f32]>);
        embed(table: &[f32], tokens: [&[u32]; 2], mask: Option<Mask<'_>>, vectors: &mut Positions, output: &mut [f32]);
        embed_backward(words: &[u32], mask: Option<Mask<'_>>, slopes: &[f32], sums: &mut [f32]);
        normalise(input: &[f32], weights: [&[f32]; 2], output: &mut [f32]);
        normalise_backward(input: &[f32], scale: &[f32], slopes: &mut [f32], sums: [&mut [f32]; 2]);
        activate(activation: Activation, input: &[f32], output: &mut [f32]);
        activate_backward(activation: Activation, input: &[f32], slopes: &mut [f32]);
        drop_out(mask: Mask<'_>, matrix: &mut [f32]);
        drop_out_and_add(mask: Mask<'_>, matrix: &mut [f32], terms: &[f32]);
        attend(input: Attended<'_>, output: &mut [f32]);
        attend_backward(input: Attended<'_>, slopes: &[f32], outputs: [&mut [f32]; 3]);
        attend_to_history(heads: Heads, inputs: [&[f32]; 3], histories: &[u32], output: &mut [f32]);
        log_probabilities(logits: &[f32], labels: &[u32], output: &mut [f32]);
        cross_entropy(logits: &mut [f32], labels: &[u32], smoothing: f32, bias_sums: Option<&mut [f32]>) -> f64;
    }

    fn extend_beams(
        &mut self,
        logits: &mut [f32],
        rows: Range<usize>,
        beams: LiveBeams<'_>,
        best: &mut [Vec<Candidate>],
    ) {
        self.best_extensions((logits, true), rows, beams, best);
    }
}
