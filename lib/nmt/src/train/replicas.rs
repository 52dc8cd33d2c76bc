//! The passes of this rank's devices. Each has a gradient of its own, and takes its share of a batch in
//! pieces of a fixed size, so that memory does not grow with the batch.

use std::mem;
use std::time::Duration;

use muster_collective::Collective;
use rayon::prelude::*;

use super::Settings;
use super::exchange::{Exchange, Slot};
use crate::backend::Backend;
use crate::corpus::Batch;
use crate::kernels::{Buffer, Kernels, Simd, mix};
use crate::model::{Gradient, Piece, Transformer, Weights, Workspace};

/// What one thread or GPU needs for its passes.
pub struct Replica<B: Backend> {
    workspace: Workspace<B>,
    piece: Piece,
    pub loss: f64,
}

/// One for each of rayon's threads.
pub struct Replicas {
    replicas: Vec<Replica<Kernels>>,
    gradients: Vec<Buffer>,
    /// The sum over all ranks, if there are several.
    total: Buffer,
    slots: Vec<Slot<'static>>,
    is_shared: bool,
}

/// What the passes of an update share.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub model: &'a Transformer,
    pub settings: &'a Settings,
    pub batch: &'a Batch,
    /// A hash of the seed and the update.
    pub key: u64,
}

impl Replicas {
    pub fn new(model: &Transformer, simd: Simd, longest: usize) -> Self {
        let (threads, length) = (rayon::current_num_threads(), model.layout().length());
        Self {
            replicas: (0..threads).map(|_| Replica::new(model, &simd, longest)).collect(),
            gradients: (0..threads).map(|_| Buffer::zeroed(length)).collect(),
            total: Buffer::zeroed(length),
            slots: Vec::new(),
            is_shared: false,
        }
    }

    /// The sum that [`Replicas::compute`] left.
    pub fn gradient(&self) -> &[f32] {
        if self.is_shared { &self.total } else { &self.gradients[0] }
    }

    pub fn set_gradient(&mut self, gradient: &[f32]) {
        self.total.copy_from_slice(gradient);
        self.is_shared = true;
    }

    /// Sums the batch's gradient over all threads and ranks. Returns this rank's loss, and the time that
    /// communication added.
    pub fn compute(
        &mut self,
        task: Task<'_>,
        weights: &Weights,
        collective: &dyn Collective,
    ) -> (f64, Duration) {
        let threads = self.replicas.len();
        let exchange = Exchange::new(mem::take(&mut self.slots), self.total.len(), threads, weights.simd());
        let work = self.replicas.par_iter_mut().zip(&mut self.gradients).enumerate().with_max_len(1);
        let compute = || {
            work.for_each(|(thread, (replica, sums))| {
                sums.fill(0.0);
                let receiver = |bucket, sums| exchange.contribute(thread, bucket, sums);
                replica.compute((task, weights), (thread, threads), Gradient::new(&mut **sums), &receiver);
            });
        };
        self.is_shared = collective.size() > 1;
        let mut waited = Duration::ZERO;
        if self.is_shared {
            waited = exchange.overlap(compute, collective, &mut self.total);
        } else {
            compute();
        }
        self.slots = exchange.into_memory();
        (self.replicas.iter().map(|replica| replica.loss).sum(), waited)
    }
}

impl<B: Backend> Replica<B> {
    pub fn new(model: &Transformer, device: &B::Device, longest: usize) -> Self {
        let capacity = B::PIECE_TOKENS + longest;
        Self {
            workspace: model.workspace(device, capacity, longest, true),
            piece: Piece::with_capacity(capacity),
            loss: 0.0,
        }
    }

    /// Adds to `gradient` the share of the first of `threads`, which are as many as the second.
    pub fn compute<'buffer, 'call>(
        &mut self,
        (Task { model, settings, batch, key }, weights): (Task<'_>, &Weights<B>),
        threads: (usize, usize),
        mut gradient: Gradient<'buffer, 'call, B>,
        receiver: &'call (dyn Fn(usize, &'buffer mut B::Floats) + Sync),
    ) {
        let add =
            |tokens: [usize; 2], sides: [&[u32]; 2]| [tokens[0] + sides[0].len(), tokens[1] + sides[1].len()];
        let most =
            batch.share(threads).map(|(_, sides)| sides).fold([0; 2], add).into_iter().max().unwrap_or(0);
        // Pieces of equal size, as a small last one would cost as much reading of weights as a full one.
        let enough = most.div_ceil(most.div_ceil(B::PIECE_TOKENS).max(1));
        let mut pairs = batch.share(threads).peekable();
        self.loss = 0.0;
        while pairs.peek().is_some() {
            let mut tokens = [0; 2];
            self.piece.clear();
            while tokens[0].max(tokens[1]) < enough
                && let Some((number, sides)) = pairs.next()
            {
                tokens = add(tokens, sides);
                self.piece.push(sides, mix(key, number));
            }
            if pairs.peek().is_none() {
                gradient.hand_over_to(receiver);
            }
            self.loss += model.learn(
                weights,
                (&self.piece, settings.dropout, settings.label_smoothing),
                &mut self.workspace,
                &mut gradient,
            );
        }
        gradient.hand_over_to(receiver);
        gradient.finish_from(0);
    }
}
