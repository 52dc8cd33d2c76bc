//! Training on this rank's GPUs. Each holds all of the state and applies the same sum, so weights never travel.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::mem;
use std::time::{Duration, Instant};

use muster_collective::{Collective, Floats};
use muster_gpu::{Buffer, Pinned, Ring, launch};

use super::engine::Engine;
use super::optimiser::{Move, Optimiser};
use super::replicas::{Replica, Task};
use crate::gpu::{Device, GpuKernels};
use crate::kernels::Adam;
use crate::model::{Gradient, Placed, Transformer, Weights};

/// The blocks that sum the gradient's squares. It is fixed, so that unlike devices find the same norm.
const NORM_BLOCKS: usize = 512;

/// What a device holds besides its weights.
struct Worker {
    device: Device,
    replica: Replica<GpuKernels>,
    gradient: Buffer<f32>,
    /// The two moments and the average. One that is not kept is empty.
    state: [Buffer<f32>; 3],
}

pub struct Gpus {
    weights: Vec<Weights<GpuKernels>>,
    workers: Vec<Worker>,
    ring: Option<Ring>,
    /// On the first device: another's gradient, and the shares of the norm.
    terms: Buffer<f32>,
    shares: Buffer<f64>,
    staging: Option<Pinned>,
}

impl Gpus {
    /// With a `ring`, NCCL sums the gradients.
    pub fn new(
        model: &Transformer,
        (values, optimiser): (&[f32], &Optimiser),
        (devices, ring): (&[Device], Option<Ring>),
        longest: usize,
    ) -> Self {
        let worker = |device: &Device| Worker {
            device: device.clone(),
            replica: Replica::new(model, device, longest),
            gradient: device.gpu().zeroed(values.len()),
            state: optimiser.buffers().map(|buffer| device.gpu().upload(buffer.unwrap_or_default())),
        };
        Self {
            weights: devices.iter().map(|device| device.weights(model.layout(), values)).collect(),
            workers: devices.iter().map(worker).collect(),
            ring,
            terms: devices[0].gpu().zeroed(values.len()),
            shares: devices[0].gpu().zeroed(NORM_BLOCKS),
            staging: None,
        }
    }

    /// Sums on the first device, then over ranks through pinned memory, and hands the sum back to each.
    fn sum_through_host(&mut self, collective: &dyn Collective) {
        let (Worker { device, gradient, .. }, others) =
            self.workers.split_first_mut().expect("there is a device");
        let gpu = device.gpu();
        for other in others.iter() {
            gpu.copy(&mut self.terms, (other.device.gpu(), &other.gradient));
            unsafe {
                launch!(device.kernels, add_terms[gpu.blocks_for(gradient.len())](*self.terms, **gradient))
            };
        }
        if collective.size() > 1 {
            let staging = self.staging.get_or_insert_with(|| gpu.pinned(gradient.len())).values();
            // A rank whose device has failed must go on to say so.
            if gpu.check().is_err() {
                return;
            }
            gpu.read(gradient, staging);
            collective.sum_floats(Floats::Single(staging));
            gpu.write(gradient, staging);
        }
        others.iter_mut().for_each(|other| other.device.gpu().copy(&mut other.gradient, (gpu, gradient)));
    }

    fn wait(&self) {
        self.workers.iter().for_each(|worker| _ = worker.device.gpu().download(&worker.gradient[..1]));
    }
}

impl Engine for Gpus {
    fn compute(&mut self, task: Task<'_>, collective: &dyn Collective) -> (f64, Duration) {
        let count = self.workers.len();
        // A thread for each device, as launching its kernels keeps one busy.
        std::thread::scope(|scope| {
            for (number, (Worker { device, replica, gradient, .. }, weights)) in
                self.workers.iter_mut().zip(&self.weights).enumerate()
            {
                scope.spawn(move || {
                    device.gpu().clear(gradient);
                    replica.compute(
                        (task, weights),
                        (number, count),
                        Gradient::new(&mut **gradient),
                        &|_, _| (),
                    );
                });
            }
        });
        self.wait();
        let computed = Instant::now();
        match &self.ring {
            Some(ring) => ring.sum(self.workers.iter_mut().map(|worker| &mut *worker.gradient)),
            None => self.sum_through_host(collective),
        }
        self.wait();
        (self.workers.iter().map(|worker| worker.replica.loss).sum(), computed.elapsed())
    }

    fn gradient(&self) -> Cow<'_, [f32]> {
        self.workers[0].device.gpu().download(&self.workers[0].gradient).into()
    }

    fn set_gradient(&mut self, gradient: &[f32]) {
        self.workers.iter_mut().for_each(|worker| worker.device.gpu().write(&mut worker.gradient, gradient));
    }

    fn norm(&mut self, scale: f32) -> f64 {
        let Worker { device, gradient, .. } = &self.workers[0];
        let blocks = NORM_BLOCKS.min(gradient.len().div_ceil(16 * muster_gpu::THREADS));
        unsafe { launch!(device.kernels, add_up_squares[blocks](**gradient, scale, *self.shares)) };
        device.gpu().download(&self.shares).iter().sum::<f64>().sqrt()
    }

    fn apply(&mut self, Move { step, adam, averaging }: Move) {
        let Adam { betas, corrections, epsilon, decay } =
            adam.unwrap_or(Adam { betas: [0.0; 2], corrections: [0.0; 2], epsilon: 0.0, decay: 0.0 });
        for (Worker { device, gradient, state: [first, second, average], .. }, weights) in
            self.workers.iter_mut().zip(&mut self.weights)
        {
            unsafe {
                launch!(
                    device.kernels,
                    move_values[device.gpu().blocks_for(gradient.len())](
                        step.scale,
                        step.rate,
                        betas[0],
                        betas[1],
                        corrections[0],
                        corrections[1],
                        epsilon,
                        decay,
                        averaging,
                        **gradient,
                        *weights.values,
                        **first,
                        **second,
                        **average
                    )
                )
            };
        }
    }

    fn swap_average(&mut self) {
        for (Worker { state: [.., average], .. }, weights) in self.workers.iter_mut().zip(&mut self.weights) {
            if !average.is_empty() {
                weights.change(|values| mem::swap(values, average));
            }
        }
    }

    fn weights(&self) -> Placed<'_> {
        Placed::Gpus(&self.weights)
    }

    fn buffer(&self, which: usize) -> Option<Cow<'_, [f32]>> {
        let Worker { device, state: [first, second, average], .. } = &self.workers[0];
        let buffer = [&self.weights[0].values, first, second, average][which];
        (!buffer.is_empty()).then(|| device.gpu().download(buffer).into())
    }
}
