//! What every part of the model needs in a pass.

use std::ops::Range;

use super::tokens::Tokens;
use super::weights::Weights;
use crate::backend::{Backend, Floats};
use crate::kernels::{Mask, Span};

/// The shares of values that training drops. The default drops nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout {
    /// At each step `d` around a block.
    pub steps: f32,
    /// Of attention weights.
    pub attention: f32,
    /// Inside feed-forward blocks.
    pub feed_forward: f32,
    /// Of the source's and the target's words.
    pub words: [f32; 2],
}

/// A pass through the encoder or the decoder.
pub struct Pass<'a, B: Backend> {
    pub kernels: &'a mut B,
    pub weights: &'a Weights<B>,
    pub dropout: Dropout,
    pub tokens: &'a Tokens,
    /// The encoder's output, and which of its rows each target sees.
    pub memory: &'a B::Floats,
    pub context: &'a [Span],
}

impl<'a, B: Backend> Pass<'a, B> {
    pub fn new(
        kernels: &'a mut B,
        weights: &'a Weights<B>,
        dropout: Dropout,
        tokens: &'a Tokens,
        context: &'a [Span],
    ) -> Self {
        Self { kernels, weights, dropout, tokens, memory: B::Floats::empty(), context }
    }

    /// The values of some tensors.
    pub fn tensors<const N: usize>(&self, ranges: [&Range<usize>; N]) -> [&'a B::Floats; N] {
        ranges.map(|range| &self.weights.values[range.clone()])
    }

    pub fn mask(&self, site: u64, rate: f32) -> Option<Mask<'a>> {
        (rate > 0.0).then_some(Mask { keys: &self.tokens.keys, site, rate })
    }

    pub fn drop_out(&mut self, site: u64, rate: f32, matrix: &mut B::Floats) {
        if let Some(mask) = self.mask(site, rate) {
            self.kernels.drop_out(mask, matrix);
        }
    }
}
