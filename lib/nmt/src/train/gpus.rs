//! Training on this rank's GPUs. Each holds all of the state and applies the same sum, so weights never travel.

use std::mem;
use std::time::{Duration, Instant};

use muster_collective::{Collective, Floats};
use muster_gpu::{Buffer, Pinned, Ring, Slice, launch};

use super::checkpoint::Checkpoint;
use super::engine::{Computed, Engine, Flat, Replica};
use super::optimiser::{Learning, Move, State};
use crate::corpus::{Batch, Share};
use crate::decode::{Placed, upload};
use crate::gpu::{Device, GpuKernels};
use crate::kernels::{Adam, Step};
use crate::model::Weights;

/// The blocks that sum the gradient's squares. It is fixed, so that unlike devices find the same norm.
const NORM_BLOCKS: usize = 512;

/// What a device holds besides its weights. Each buffer has their length.
struct Worker {
    device: Device,
    replica: Replica<GpuKernels>,
    gradient: Buffer<f32>,
    state: State<Buffer<f32>>,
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
        devices: &[Device],
        ring: Option<Ring>,
        start: &Checkpoint,
        learning: &Learning,
        longest: usize,
    ) -> Self {
        let Checkpoint { model, weights: values, state, .. } = start;
        let worker = |device: &Device| Worker {
            device: device.clone(),
            replica: Replica::new(model, device, learning, longest),
            gradient: device.gpu().zeroed(values.len()),
            state: state.map(|buffer| device.gpu().upload(buffer)),
        };
        Self {
            weights: upload(devices, &model.layout, values),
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
            // SAFETY: it indexes both buffers below their one length, which is that of the weights.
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
}

impl Engine for Gpus {
    fn compute(&mut self, batch: &Batch, collective: &dyn Collective) -> Computed {
        let count = self.workers.len();
        let overlapping = self.ring.as_ref().filter(|ring| ring.can_overlap());
        let sum_bucket =
            &|_, bucket: &mut Slice<f32>| overlapping.into_iter().for_each(|ring| ring.sum_aside(bucket));
        // A thread for each device, as launching its kernels keeps one busy.
        std::thread::scope(|scope| {
            for (number, Worker { device, replica, gradient, .. }) in self.workers.iter_mut().enumerate() {
                let weights = &self.weights[number];
                scope.spawn(move || {
                    device.gpu().clear(gradient);
                    replica.compute(weights, batch.share(Share { number, count }), gradient, sum_bucket);
                });
            }
        });
        let computed = Instant::now();
        match &self.ring {
            Some(ring) if ring.can_overlap() => ring.rejoin(),
            Some(ring) => ring.sum(self.workers.iter_mut().map(|worker| &mut *worker.gradient)),
            None => self.sum_through_host(collective),
        }
        if collective.size() > 1 {
            // Only so does the time of waiting show.
            let Worker { device, gradient, .. } = &self.workers[0];
            device.gpu().download(&gradient[..1]);
        }
        Computed {
            loss: self.workers.iter().map(|worker| worker.replica.loss).sum(),
            waited: computed.elapsed(),
        }
    }

    fn gradient(&self) -> Flat<'_> {
        Box::new(self.workers[0].device.gpu().download(&self.workers[0].gradient))
    }

    fn set_gradient(&mut self, gradient: &[f32]) {
        self.workers.iter_mut().for_each(|worker| worker.device.gpu().write(&mut worker.gradient, gradient));
    }

    fn complete_gradient(&mut self, scale: f32, _: &dyn Collective) -> f64 {
        let Worker { device, gradient, .. } = &self.workers[0];
        let blocks = NORM_BLOCKS.min(gradient.len().div_ceil(16 * muster_gpu::THREADS));
        // SAFETY: it reads below the gradient's length, and each of at most `NORM_BLOCKS` blocks writes its own share.
        unsafe { launch!(device.kernels, add_up_squares[blocks](**gradient, scale, *self.shares)) };
        device.gpu().download(&self.shares).iter().sum::<f64>().sqrt()
    }

    fn apply(&mut self, change: Move, _: &dyn Collective) -> Duration {
        let Move { step: Step { scale, rate }, adam, averaging, .. } = change;
        let Adam { betas, corrections, epsilon, decay } = adam.unwrap_or_default();
        for (Worker { device, gradient, state, .. }, weights) in
            self.workers.iter_mut().zip(&mut self.weights)
        {
            assert_eq!(state.first_moment.is_some(), state.second_moment.is_some());
            let kept = [&mut state.first_moment, &mut state.second_moment, &mut state.average];
            let [first, second, average] = kept.map(|buffer| buffer.as_deref_mut().unwrap_or(Slice::empty()));
            // SAFETY: it indexes below the length of the weights. Each other buffer has that too, or is empty and
            // passed over; the second moment is whenever the first is.
            unsafe {
                launch! { device.kernels, move_values[device.gpu().blocks_for(gradient.len())](
                    scale, rate, betas[0], betas[1], corrections[0], corrections[1], epsilon, decay, averaging,
                    **gradient, *weights.values, *first, *second, *average
                )}
            };
        }
        Duration::ZERO
    }

    fn forget_moments(&mut self) {
        for Worker { device, state, .. } in &mut self.workers {
            let moments = [&mut state.first_moment, &mut state.second_moment];
            moments.into_iter().flatten().for_each(|moment| device.gpu().clear(moment));
        }
    }

    fn swap_smoothed(&mut self, _: &dyn Collective) {
        for (worker, weights) in self.workers.iter_mut().zip(&mut self.weights) {
            if let Some(average) = &mut worker.state.average {
                weights.change(|values| mem::swap(values, average));
            }
        }
    }

    fn weights(&self) -> &dyn Placed {
        &self.weights
    }

    fn exact_weights(&self, _: &dyn Collective) -> Flat<'_> {
        Box::new(self.weights.values())
    }

    fn average(&self, _: &dyn Collective) -> Option<Flat<'_>> {
        let Worker { device, state, .. } = &self.workers[0];
        Some(Box::new(device.gpu().download(state.average.as_ref()?)))
    }

    fn state(&self, _: &dyn Collective) -> State<Flat<'_>> {
        let Worker { device, state, .. } = &self.workers[0];
        state.map(|buffer| Box::new(device.gpu().download(buffer)) as Flat<'_>)
    }
}
