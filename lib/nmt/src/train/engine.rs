//! Where the weights, the gradient and the optimiser's state live.

use std::borrow::Cow;
use std::mem;
use std::time::Duration;

use muster_collective::Collective;

use super::Settings;
use super::optimiser::{Move, Optimiser};
use super::replicas::{Replicas, Task};
use crate::kernels::{Buffer, Simd};
use crate::model::{Placed, Transformer, Weights};

/// The weights, Adam's two moments and the running average, as in a checkpoint.
pub type Buffers<T> = [Option<T>; 4];

/// This rank's devices. The gradient that its methods speak of is the one that was last computed or set.
pub trait Engine: Send {
    /// Sums the batch's gradient over all devices and ranks. Returns this rank's loss, and the time that
    /// communication added.
    fn compute(&mut self, task: Task<'_>, collective: &dyn Collective) -> (f64, Duration);

    fn gradient(&self) -> Cow<'_, [f32]>;

    fn set_gradient(&mut self, gradient: &[f32]);

    /// The norm of the gradient times `scale`.
    fn norm(&mut self, scale: f32) -> f64;

    /// Moves the weights against the gradient, and their average after them.
    fn apply(&mut self, change: Move);

    /// Lets the weights and their average change places, if one is kept.
    fn swap_average(&mut self);

    fn weights(&self) -> Placed<'_>;

    /// One of the [`Buffers`], if it is kept.
    fn buffer(&self, which: usize) -> Option<Cow<'_, [f32]>>;
}

/// Goes on with the buffers that a checkpoint had, starts those that it lacked, and drops those that are not needed.
pub fn complete(
    settings: &Settings,
    [values, first, second, average]: Buffers<Buffer>,
) -> (Buffer, Optimiser) {
    let values = values.expect("a state has weights");
    let optimiser = Optimiser::new(settings, &values, first.zip(second).map(Into::into), average);
    (values, optimiser)
}

/// The CPU, whose devices are rayon's threads.
pub struct Threads {
    weights: Weights,
    optimiser: Optimiser,
    replicas: Replicas,
}

impl Threads {
    pub fn new(
        model: &Transformer,
        (values, optimiser): (Buffer, Optimiser),
        simd: Simd,
        longest: usize,
    ) -> Self {
        Self {
            weights: Weights::new(model.layout(), values, simd, true),
            optimiser,
            replicas: Replicas::new(model, simd, longest),
        }
    }
}

impl Engine for Threads {
    fn compute(&mut self, task: Task<'_>, collective: &dyn Collective) -> (f64, Duration) {
        self.replicas.compute(task, &self.weights, collective)
    }

    fn gradient(&self) -> Cow<'_, [f32]> {
        self.replicas.gradient().into()
    }

    fn set_gradient(&mut self, gradient: &[f32]) {
        self.replicas.set_gradient(gradient);
    }

    fn norm(&mut self, scale: f32) -> f64 {
        self.optimiser.norm(self.weights.simd(), self.replicas.gradient(), scale)
    }

    fn apply(&mut self, change: Move) {
        let simd = self.weights.simd();
        self.weights.change(|values| self.optimiser.apply(simd, change, self.replicas.gradient(), values));
    }

    fn swap_average(&mut self) {
        if let Some(average) = &mut self.optimiser.average {
            self.weights.change(|values| mem::swap(values, average));
        }
    }

    fn weights(&self) -> Placed<'_> {
        Placed::Cpu(&self.weights)
    }

    fn buffer(&self, which: usize) -> Option<Cow<'_, [f32]>> {
        let [first, second, average] = self.optimiser.buffers();
        [Some(self.weights.values()), first, second, average][which].map(Cow::from)
    }
}
