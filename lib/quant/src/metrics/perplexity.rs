//! How well a language model foresees each next token of its own input.

use muster_tensor::Array;
use rayon::prelude::*;

use super::Mean;
use crate::arrays::floats_of;
use crate::samples::{Batch, MASK, TOKENS};

#[derive(Default)]
pub struct Perplexity {
    /// Of each token after the first, in nats.
    surprise: Mean,
    words: usize,
    /// Whether some output has been no row of scores for each token.
    is_unfit: bool,
}

fn surprise(scores: &[f32], token: usize) -> f64 {
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    let total: f64 = scores.iter().map(|score| f64::from((score - top).exp())).sum();
    total.ln() + f64::from(top - scores[token])
}

impl Perplexity {
    /// `logits` are for the real samples of `batch`.
    pub fn add(&mut self, logits: &Array<'_>, batch: &Batch<'_>) {
        self.is_unfit = self.is_unfit || self.try_add(logits, batch).is_none();
    }

    fn try_add(&mut self, logits: &Array<'_>, batch: &Batch<'_>) -> Option<()> {
        let [samples, length, words] = logits.shape[..] else { return None };
        let input = |name: &str| {
            let array =
                batch.arrays.iter().find(|array| array.name == name && array.shape == [batch.fed, length])?;
            Some(Vec::from_iter(array.numbers().ok()?.map(|number| number.as_f64())))
        };
        let has_decoder = batch.arrays.iter().any(|array| array.name.starts_with("decoder_"));
        let tokens = input(TOKENS)
            .filter(|all| !has_decoder && all.iter().all(|token| (0.0..words as f64).contains(token)))?;
        let (mask, scores) = (input(MASK), floats_of(logits)?);
        let is_real = |place: usize| mask.as_ref().is_none_or(|mask| mask[place] != 0.0);
        let places = (0..samples * length)
            .into_par_iter()
            .filter(|&at| at % length > 0 && is_real(at - 1) && is_real(at));
        let surprises: Vec<f64> =
            places.map(|at| surprise(&scores[(at - 1) * words..][..words], tokens[at] as usize)).collect();
        surprises.into_iter().for_each(|surprise| self.surprise.add(surprise));
        self.words = words;
        Some(())
    }

    /// How many tokens were foreseen.
    pub fn tokens(&self) -> u64 {
        self.surprise.count
    }

    /// With that of a model to which all words are alike.
    pub fn get(&self) -> Option<(f64, f64)> {
        let mean = self.surprise.get().filter(|mean| !self.is_unfit && mean.is_finite())?;
        Some((mean.exp().min(f64::MAX), self.words as f64))
    }
}
