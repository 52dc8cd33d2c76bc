//! Training on the CPU, whose devices are rayon's threads.

use std::borrow::Cow;
use std::mem;
use std::time::Duration;

use muster_collective::Collective;
use rayon::prelude::*;

use super::checkpoint::Checkpoint;
use super::engine::{Computed, Engine, Replica};
use super::exchange::{Exchange, Slot};
use super::optimiser::{Learning, Move, State};
use crate::corpus::{Batch, Share};
use crate::decode::Placed;
use crate::kernels::{Buffer, Cpu, Kernels};
use crate::model::Weights;

/// The floats that a thread takes at a time. It is fixed, so that the norm does not depend on the threads.
const STRETCH: usize = 1 << 15;

pub struct Threads {
    weights: Weights<Kernels>,
    state: State<Buffer>,
    replicas: Vec<Replica<Kernels>>,
    /// One for each thread, and then one for the sum over all ranks.
    gradients: Vec<Buffer>,
    /// Which of them holds the batch's.
    whole: usize,
    slots: Vec<Slot<'static>>,
    squares: Vec<f64>,
}

impl Threads {
    pub fn new(cpu: Cpu, start: Checkpoint, learning: &Learning, longest: usize) -> Self {
        let Checkpoint { model, weights, state, .. } = start;
        let threads = rayon::current_num_threads();
        Self {
            state,
            replicas: (0..threads).map(|_| Replica::new(&model, &cpu, learning, longest)).collect(),
            gradients: (0..=threads).map(|_| Buffer::zeroed(weights.len())).collect(),
            whole: 0,
            slots: Vec::new(),
            squares: vec![0.0; weights.len().div_ceil(STRETCH)],
            weights: Weights::new(cpu, &model.layout, weights, true),
        }
    }
}

impl Engine for Threads {
    fn compute(&mut self, batch: &Batch, collective: &dyn Collective) -> Computed {
        let Self { weights, replicas, .. } = self;
        let count = replicas.len();
        let (total, gradients) = self.gradients.split_last_mut().expect("there is a sum");
        let exchange = Exchange::new(mem::take(&mut self.slots), total.len(), count, weights.device);
        let work = replicas.par_iter_mut().zip(gradients).enumerate().with_max_len(1);
        let compute = || {
            work.for_each(|(number, (replica, sums))| {
                sums.fill(0.0);
                let receiver = |bucket, sums| exchange.contribute(number, bucket, sums);
                replica.compute(weights, batch.share(Share { number, count }), sums, &receiver);
            });
        };
        let mut waited = Duration::ZERO;
        if collective.size() > 1 {
            waited = exchange.overlap(compute, collective, total);
            self.whole = count;
        } else {
            compute();
            self.whole = 0;
        }
        self.slots = exchange.into_memory();
        Computed { loss: replicas.iter().map(|replica| replica.loss).sum(), waited }
    }

    fn gradient(&self) -> Cow<'_, [f32]> {
        Cow::Borrowed(&self.gradients[self.whole])
    }

    fn set_gradient(&mut self, gradient: &[f32]) {
        self.gradients[self.whole].copy_from_slice(gradient);
    }

    fn norm(&mut self, scale: f32) -> f64 {
        let cpu = self.weights.device;
        let stretches = self.squares.par_iter_mut().zip(self.gradients[self.whole].par_chunks(STRETCH));
        stretches.for_each(|(squares, stretch)| *squares = cpu.sum_of_squares(stretch, scale));
        self.squares.iter().sum::<f64>().sqrt()
    }

    fn apply(&mut self, Move { step, adam, averaging }: Move) {
        let cpu = self.weights.device;
        let State { first_moment, second_moment, average } = &mut self.state;
        self.weights.change(|values| {
            let stretches =
                values.par_chunks_mut(STRETCH).zip(self.gradients[self.whole].par_chunks(STRETCH));
            if let (Some(adam), Some(first), Some(second)) = (adam, first_moment, second_moment) {
                let moments = first.par_chunks_mut(STRETCH).zip(second.par_chunks_mut(STRETCH));
                stretches.zip(moments).for_each(|((values, gradient), moments)| {
                    cpu.adam(step, adam, values, gradient, moments.into())
                });
            } else {
                stretches.for_each(|(values, gradient)| cpu.descend(step, values, gradient));
            }
            if let Some(average) = average {
                let stretches = average.par_chunks_mut(STRETCH).zip(values.par_chunks(STRETCH));
                stretches.for_each(|(average, values)| cpu.smooth(averaging, average, values));
            }
        });
    }

    fn swap_average(&mut self) {
        if let Some(average) = &mut self.state.average {
            self.weights.change(|values| mem::swap(values, average));
        }
    }

    fn weights(&self) -> &dyn Placed {
        &self.weights
    }

    fn state(&self) -> State<Cow<'_, [f32]>> {
        self.state.map(|buffer| Cow::Borrowed(&**buffer))
    }
}
