//! What every part of the model needs in a pass.

use super::tokens::Tokens;
use super::weights::Weights;
use crate::backend::Backend;
use crate::kernels::Mask;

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
}

impl<'a, B: Backend> Pass<'a, B> {
    pub fn mask(&self, site: u64, rate: f32) -> Option<Mask<'a>> {
        (rate > 0.0).then_some(Mask { keys: &self.tokens.keys, site, rate })
    }

    pub fn drop_out(&mut self, site: u64, rate: f32, matrix: &mut B::Floats) {
        if let Some(mask) = self.mask(site, rate) {
            self.kernels.drop_out(mask, matrix);
        }
    }
}
