//! Training on the CPU, whose devices are rayon's threads.

use std::mem;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use muster_collective::{Collective, Floats, Solo};
use rayon::prelude::*;

use super::checkpoint::Checkpoint;
use super::courier::Courier;
use super::engine::{Computed, Engine, Flat, Replica};
use super::exchange::{Exchange, Slot};
use super::optimiser::{Learning, Move, Optimiser, State};
use super::shards::{Kind, Part, Shards};
use crate::Precision;
use crate::corpus::{Batch, Share};
use crate::decode::Placed;
use crate::kernels::{Buffer, Cpu, Kernels, Orthogonaliser};
use crate::model::Weights;

pub struct Threads {
    weights: Weights<Kernels>,
    courier: Courier,
    /// Of this rank's parts alone.
    state: State<Buffer>,
    /// Their exact values, if the weights are rounded.
    exact: Option<Buffer>,
    /// The weights, while the smoothed ones of all ranks stand in for them.
    parked: Option<Buffer>,
    replicas: Vec<Replica<Kernels>>,
    /// One for each thread. The first ends up with the batch's, for this rank's parts.
    gradients: Vec<Buffer>,
    slots: Vec<Slot<'static>>,
    /// The gradient's squares in each part, and in each of this rank's.
    squares: Vec<f64>,
    own_squares: Vec<f64>,
    /// One for each thread.
    orthogonalisers: Vec<Mutex<Orthogonaliser>>,
}

impl Threads {
    /// All ranks call it together. If they are `beside_gpus`, which sum whole gradients, each looks after all weights.
    pub fn new(
        cpu: Cpu,
        Checkpoint { model, mut weights, state, .. }: Checkpoint,
        learning: &Learning,
        longest: usize,
        (collective, beside_gpus): (&dyn Collective, bool),
    ) -> Self {
        let sharers = if beside_gpus { &Solo } else { collective };
        let is_muon = matches!(learning.optimiser, Optimiser::Muon { .. });
        let shards = Shards::new(&model.layout, is_muon, sharers.rank(), sharers.size());
        let narrows = sharers.size() > 1 && !sharers.any(cpu.precision != Precision::BFloat16);
        let state = state.into_map(|whole| if shards.ranks == 1 { whole } else { shards.keep(&whole) });
        let exact = narrows.then(|| shards.keep(&weights));
        let courier = Courier::new(shards, cpu, narrows);
        courier.round(&mut weights);
        let threads = 0..rayon::current_num_threads();
        let shapes = courier.shards.own.iter().filter_map(|part| match part.kind {
            Kind::Matrix(shape) => Some(shape),
            _ => None,
        });
        Self {
            state,
            exact,
            parked: None,
            replicas: threads.clone().map(|_| Replica::new(&model, &cpu, learning, longest)).collect(),
            gradients: threads.clone().map(|_| Buffer::zeroed(weights.len())).collect(),
            slots: Vec::new(),
            squares: vec![0.0; courier.shards.all.len()],
            own_squares: vec![0.0; courier.shards.own.len()],
            orthogonalisers: threads.map(|_| Orthogonaliser::new(cpu, shapes.clone()).into()).collect(),
            courier,
            weights: Weights::new(cpu, &model.layout, weights, true),
        }
    }

    fn is_sharded(&self) -> bool {
        self.courier.shards.ranks > 1
    }

    fn assemble<'a>(&self, kept: &'a Buffer, collective: &dyn Collective) -> Flat<'a> {
        if self.is_sharded() {
            Box::new(self.courier.assemble(kept, 1, collective))
        } else {
            Box::new(&**kept)
        }
    }
}

fn or_empty(buffer: &mut Option<Buffer>) -> &mut [f32] {
    buffer.as_deref_mut().unwrap_or_default()
}

impl Engine for Threads {
    fn compute(&mut self, batch: &Batch, collective: &dyn Collective) -> Computed {
        let is_sharded = self.is_sharded();
        let Self { weights, replicas, courier, .. } = self;
        let count = replicas.len();
        let exchange = Exchange::new(mem::take(&mut self.slots), weights.values.len(), count, weights.device);
        let work = replicas.par_iter_mut().zip(&mut self.gradients).enumerate().with_max_len(1);
        let compute = || {
            work.for_each(|(number, (replica, sums))| {
                sums.fill(0.0);
                let receiver = |bucket, sums| exchange.contribute(number, bucket, sums);
                replica.compute(weights, batch.share(Share { number, count }), sums, &receiver);
            });
        };
        let mut waited = Duration::ZERO;
        if is_sharded {
            waited = exchange.overlap(compute, |buckets, is_computing| {
                courier.trade_gradients(buckets, is_computing, collective);
            });
        } else {
            compute();
        }
        self.slots = exchange.into_memory();
        if !is_sharded && collective.size() > 1 {
            let computed = Instant::now();
            collective.sum_floats(Floats::Single(&mut self.gradients[0]));
            waited = computed.elapsed();
        }
        Computed { loss: replicas.iter().map(|replica| replica.loss).sum(), waited }
    }

    fn gradient(&self) -> Flat<'_> {
        Box::new(&*self.gradients[0])
    }

    fn set_gradient(&mut self, gradient: &[f32]) {
        self.gradients[0].copy_from_slice(gradient);
    }

    fn complete_gradient(&mut self, scale: f32, collective: &dyn Collective) -> f64 {
        let (cpu, courier) = (self.weights.device, &self.courier);
        courier.shards.for_own(&mut self.gradients[0], [], &mut self.own_squares, |part, sums, []| {
            courier.add_terms(part, sums);
            cpu.sum_of_squares(sums, scale)
        });
        // All other ranks add zeros to a part's squares, so the norm does not depend on who owns it.
        self.squares.fill(0.0);
        courier
            .shards
            .own
            .iter()
            .zip(&self.own_squares)
            .for_each(|(part, &own)| self.squares[part.number] = own);
        if self.is_sharded() {
            collective.sum_floats(Floats::Double(&mut self.squares));
        }
        self.squares.iter().sum::<f64>().sqrt()
    }

    fn apply(&mut self, Move { step, adam, muon, averaging }: Move, collective: &dyn Collective) -> Duration {
        let (cpu, is_sharded, mut waited) = (self.weights.device, self.is_sharded(), Duration::ZERO);
        let Self { courier, gradients, orthogonalisers, .. } = self;
        let move_part =
            |part: &Part, shared: &mut [f32], [exact, first, second, average]: [&mut [f32]; 4]| {
                let gradient = &gradients[0][part.range.clone()];
                let values = if courier.rounds_weights() { &mut *exact } else { &mut *shared };
                match (part.kind, muon, adam) {
                    (Kind::Matrix(shape), Some(muon), _) => {
                        let own = &orthogonalisers[rayon::current_thread_index().unwrap_or(0)];
                        let mut own = own.lock().unwrap_or_else(PoisonError::into_inner);
                        own.step(muon, shape, values, gradient, first);
                    }
                    (.., Some(adam)) => cpu.adam(step, adam, values, gradient, [first, second]),
                    _ => cpu.descend(step, values, gradient),
                }
                cpu.smooth(averaging, average, values);
                if courier.rounds_weights() {
                    shared.copy_from_slice(exact);
                }
            };
        let State { first_moment, second_moment, average } = &mut self.state;
        let kept = [&mut self.exact, first_moment, second_moment, average].map(or_empty);
        self.weights.change(|values| {
            courier.shards.for_own(values, kept, &mut vec![(); courier.shards.own.len()], move_part);
            if is_sharded {
                let moved = Instant::now();
                courier.trade_weights(values, collective);
                waited = moved.elapsed();
            }
        });
        waited
    }

    fn forget_moments(&mut self) {
        or_empty(&mut self.state.first_moment).fill(0.0);
        or_empty(&mut self.state.second_moment).fill(0.0);
    }

    fn swap_smoothed(&mut self, collective: &dyn Collective) {
        let is_sharded = self.is_sharded();
        let Some(smoothed) = self.state.average.as_mut().or(self.exact.as_mut()) else { return };
        self.weights.change(|values| match self.parked.take() {
            _ if !is_sharded => mem::swap(values, smoothed),
            Some(parked) => *values = parked,
            None => {
                let whole = self.courier.assemble(smoothed, collective.size(), collective);
                self.parked = Some(mem::replace(values, whole));
            }
        });
    }

    fn weights(&self) -> &dyn Placed {
        &self.weights
    }

    fn exact_weights(&self, collective: &dyn Collective) -> Flat<'_> {
        match &self.exact {
            Some(exact) => self.assemble(exact, collective),
            None => Box::new(&*self.weights.values),
        }
    }

    fn average(&self, collective: &dyn Collective) -> Option<Flat<'_>> {
        Some(self.assemble(self.state.average.as_ref()?, collective))
    }

    fn state(&self, collective: &dyn Collective) -> State<Flat<'_>> {
        self.state.map(|kept| self.assemble(kept, collective))
    }
}
