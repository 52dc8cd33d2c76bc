//! What a rank's devices do in an update. Each has a gradient of its own, and takes its share of a batch in pieces of
//! a fixed size, so that memory does not grow with the batch.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use muster_collective::Collective;

use super::optimiser::{Learning, Move, State};
use crate::backend::Backend;
use crate::corpus::Batch;
use crate::decode::Placed;
use crate::model::{Gradient, Receiver, Transformer, Weights, Workspace};

/// A flat buffer, borrowed or made for the occasion.
pub type Flat<'a> = Box<dyn Deref<Target = [f32]> + 'a>;

/// This rank's devices. The gradient that its methods speak of is the one that was last computed or set. No result
/// can be trusted until its weights have been [checked](Placed::check).
///
/// All ranks call a method that takes the collective together. Only rank 0 can count on a [`Flat`] from one.
pub trait Engine {
    /// Computes the batch's gradient, and exchanges it with the other ranks.
    fn compute(&mut self, batch: &Batch, collective: &dyn Collective) -> Computed;

    /// That of a rank that works alone.
    fn gradient(&self) -> Flat<'_>;

    fn set_gradient(&mut self, gradient: &[f32]);

    /// Ends the gradient's sums, and returns its norm times `scale`.
    fn complete_gradient(&mut self, scale: f32, collective: &dyn Collective) -> f64;

    /// Moves the weights against the gradient, and their average after them. Returns how long it waited for others.
    fn apply(&mut self, change: Move, collective: &dyn Collective) -> Duration;

    fn forget_moments(&mut self);

    /// Puts the weights of the model's file in the place of those that training computes with, or back.
    fn swap_smoothed(&mut self, collective: &dyn Collective);

    fn weights(&self) -> &dyn Placed;

    fn exact_weights(&self, collective: &dyn Collective) -> Flat<'_>;

    fn average(&self, collective: &dyn Collective) -> Option<Flat<'_>>;

    fn state(&self, collective: &dyn Collective) -> State<Flat<'_>>;
}

pub struct Computed {
    pub loss: f64,
    /// For the other ranks' sums, after this one's passes had ended.
    pub waited: Duration,
}

/// What one thread or GPU needs for its passes.
pub struct Replica<B: Backend> {
    space: Workspace<B>,
    label_smoothing: f32,
    pub loss: f64,
}

impl<B: Backend> Replica<B> {
    /// For sentences of up to `longest` tokens.
    pub fn new(model: &Arc<Transformer>, device: &B::Device, learning: &Learning, longest: usize) -> Self {
        let space = Workspace::new(model, device, B::PIECE_TOKENS + longest, longest, Some(learning.dropout));
        Self { space, label_smoothing: learning.label_smoothing, loss: 0.0 }
    }

    /// Adds to `sums` the gradient of `pairs`, each with the key of its dropout. `receiver` gets the finished buckets.
    pub fn compute<'a, 'buffer>(
        &mut self,
        weights: &Weights<B>,
        pairs: impl Iterator<Item = (u64, [&'a [u32]; 2])> + Clone,
        sums: &'buffer mut B::Floats,
        receiver: Receiver<'buffer, '_, B>,
    ) {
        let add =
            |tokens: [usize; 2], sides: [&[u32]; 2]| [0, 1].map(|side| tokens[side] + sides[side].len());
        let most = pairs.clone().map(|(_, sides)| sides).fold([0; 2], add).into_iter().max().unwrap_or(0);
        // Pieces of equal size, as a small last one would cost as much reading of weights as a full one.
        let enough = most.div_ceil(most.div_ceil(B::PIECE_TOKENS).max(1));
        let mut pairs = pairs.peekable();
        let mut gradient = Gradient::new(sums);
        self.loss = 0.0;
        while pairs.peek().is_some() {
            let mut tokens = [0; 2];
            self.space.piece.clear();
            while tokens[0].max(tokens[1]) < enough
                && let Some((key, sides)) = pairs.next()
            {
                tokens = add(tokens, sides);
                self.space.piece.push(sides, key);
            }
            if pairs.peek().is_none() {
                gradient.hand_over_to(receiver);
            }
            self.loss += self.space.learn(weights, self.label_smoothing, &mut gradient);
        }
        gradient.hand_over_to(receiver);
        gradient.finish_from(0);
        self.loss += self.space.take_loss();
    }
}
