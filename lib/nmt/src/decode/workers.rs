//! What one thread or GPU does with a batch, behind traits that hide the back end.

use std::borrow::Cow;
use std::sync::Arc;

use muster_gpu::Error;

use super::beam::{self, Beam, Rules};
use crate::backend::Backend;
use crate::gpu::{Device, GpuKernels};
use crate::kernels::Kernels;
use crate::model::{Layout, Transformer, Weights, Workspace};

/// A model's weights, wherever they are.
pub trait Placed: Send + Sync {
    /// One for each thread or GPU, for up to `rows` tokens a side in sentences of up to `longest`.
    fn workers(&self, model: &Arc<Transformer>, rows: usize, longest: usize) -> Vec<Worker<'_>>;

    /// The flat buffer.
    fn values(&self) -> Cow<'_, [f32]>;

    /// Whether a GPU has failed, which leaves no result to be trusted.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Rayon's threads share one copy.
impl Placed for Weights<Kernels> {
    fn workers(&self, model: &Arc<Transformer>, rows: usize, longest: usize) -> Vec<Worker<'_>> {
        (0..rayon::current_num_threads()).map(|_| self.worker(model, rows, longest)).collect()
    }

    fn values(&self) -> Cow<'_, [f32]> {
        Cow::Borrowed(&self.values)
    }
}

/// A copy of `values` for each of `devices`.
pub fn upload(devices: &[Device], layout: &Layout, values: &[f32]) -> Vec<Weights<GpuKernels>> {
    let copy = |device: &Device| Weights::new(device.clone(), layout, device.gpu().upload(values), true);
    devices.iter().map(copy).collect()
}

/// Each GPU has its own.
impl Placed for Vec<Weights<GpuKernels>> {
    fn workers(&self, model: &Arc<Transformer>, rows: usize, longest: usize) -> Vec<Worker<'_>> {
        self.iter().map(|copy| copy.worker(model, rows, longest)).collect()
    }

    fn values(&self) -> Cow<'_, [f32]> {
        self[0].device.gpu().download(&self[0].values).into()
    }

    fn check(&self) -> Result<(), Error> {
        self.iter().try_for_each(|copy| copy.device.gpu().check())
    }
}

/// What is done with a batch.
pub trait Work: Send {
    fn search(&mut self, rules: &Rules, sources: &[&[u32]], limits: &[usize]) -> Vec<Beam>;
    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64>;
}

pub type Worker<'a> = Box<dyn Work + 'a>;

impl<B: Backend> Weights<B> {
    fn worker(&self, model: &Arc<Transformer>, rows: usize, longest: usize) -> Worker<'_> {
        Box::new((self, Workspace::new(model, &self.device, rows, longest, None)))
    }
}

impl<B: Backend> Work for (&Weights<B>, Workspace<B>) {
    fn search(&mut self, rules: &Rules, sources: &[&[u32]], limits: &[usize]) -> Vec<Beam> {
        let (weights, space) = self;
        beam::search(weights, rules, sources, limits, space)
    }

    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64> {
        let (weights, space) = self;
        space.piece.clear();
        pairs.iter().for_each(|[source, target]| space.piece.push([source, target], 0));
        space.score(weights)
    }
}
