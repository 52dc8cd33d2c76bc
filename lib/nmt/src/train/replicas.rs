//! This rank's devices, which are threads. Each has a gradient of its own, and takes its share of a batch in
//! pieces of a fixed size, so that memory does not grow with the batch.

use std::mem;
use std::time::Duration;

use muster_collective::{Collective, Floats};
use rayon::prelude::*;

use super::Settings;
use super::exchange::{Exchange, Slot};
use crate::corpus::Batch;
use crate::kernels::{Buffer, Simd, mix};
use crate::model::{Gradient, Piece, Transformer, Weights, Workspace};

/// The tokens a side of one pass: enough to spread the cost of reading the weights, and few enough for the cache.
const PIECE_TOKENS: usize = 1008;

struct Replica {
    workspace: Workspace,
    piece: Piece,
    loss: f64,
}

pub struct Replicas {
    replicas: Vec<Replica>,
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
    pub weights: &'a Weights,
    pub settings: &'a Settings,
    pub batch: &'a Batch,
    /// A hash of the seed and the update.
    pub key: u64,
}

impl Replicas {
    /// One for each of rayon's threads.
    pub fn new(model: &Transformer, simd: Simd, longest: usize) -> Self {
        let (threads, capacity, length) =
            (rayon::current_num_threads(), PIECE_TOKENS + longest, model.layout().length());
        let replica = |_| Replica {
            workspace: model.workspace(simd, capacity, longest, true),
            piece: Piece::with_capacity(capacity),
            loss: 0.0,
        };
        Self {
            replicas: (0..threads).map(replica).collect(),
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

    /// Sums the batch's gradient and loss over all threads and ranks. Returns the loss, and the time that
    /// communication added.
    pub fn compute(&mut self, task: Task<'_>, collective: &dyn Collective) -> (f64, Duration) {
        let threads = self.replicas.len();
        let exchange =
            Exchange::new(mem::take(&mut self.slots), self.total.len(), threads, task.weights.simd());
        let work = self.replicas.par_iter_mut().zip(&mut self.gradients).enumerate().with_max_len(1);
        let compute = || {
            work.for_each(|(thread, (replica, sums))| {
                sums.fill(0.0);
                let receiver = |bucket, sums| exchange.contribute(thread, bucket, sums);
                replica.compute(task, (thread, threads), Gradient::new(sums), &receiver);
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
        let mut loss = [self.replicas.iter().map(|replica| replica.loss).sum()];
        collective.sum_floats(Floats::Double(&mut loss));
        (loss[0], waited)
    }
}

impl Replica {
    fn compute<'buffer, 'call>(
        &mut self,
        Task { model, weights, settings, batch, key }: Task<'_>,
        threads: (usize, usize),
        mut gradient: Gradient<'buffer, 'call>,
        receiver: &'call (dyn Fn(usize, &'buffer mut [f32]) + Sync),
    ) {
        let add =
            |tokens: [usize; 2], sides: [&[u32]; 2]| [tokens[0] + sides[0].len(), tokens[1] + sides[1].len()];
        let most =
            batch.share(threads).map(|(_, sides)| sides).fold([0; 2], add).into_iter().max().unwrap_or(0);
        // Pieces of equal size, as a small last one would cost as much reading of weights as a full one.
        let enough = most.div_ceil(most.div_ceil(PIECE_TOKENS).max(1));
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
