//! What one thread or GPU does with a batch, behind traits that hide the back end.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use muster_gpu::Error;

use super::beam::Beam;
use crate::backend::{Backend, LiveBeams};
use crate::gpu::{Device, GpuKernels};
use crate::kernels::{Candidate, Cpu, Kernels};
use crate::model::{Frontier, Layout, Transformer, Weights, Workspace};

/// A model's weights, wherever they are.
pub trait Placed: Send + Sync {
    /// One for each thread or GPU, for up to `rows` tokens a side in sentences of up to `longest`.
    fn workers(&self, model: &Arc<Transformer>, rows: usize, longest: usize) -> Vec<Worker<'_>>;

    /// The flat buffer.
    fn values(&self) -> Cow<'_, [f32]>;

    /// How the CPU computes with them, or beside them.
    fn cpu(&self) -> Cpu {
        Cpu::default()
    }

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

    fn cpu(&self) -> Cpu {
        self.device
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
    /// Encodes the batch, and returns each source's tokens.
    fn start(&mut self, sources: &[&[u32]]) -> Vec<Range<usize>>;

    /// Feeds each hypothesis its next token, and merges its best extensions into those of its sentence.
    fn extend(&mut self, frontier: Frontier<'_>, beams: LiveBeams<'_>, best: &mut [Vec<Candidate>]);

    /// Gives the hypotheses of `source` the log-probability of each model, if there are several.
    fn itemise(&mut self, _source: &[u32], _beam: &mut Beam, _eos: u32) {}

    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64>;
}

/// The work of one model.
pub trait ModelWork: Work {
    /// Feeds each hypothesis its next token, and calls `consume` with each stretch of rows and their logits.
    fn for_logits(&mut self, frontier: Frontier<'_>, consume: &mut dyn FnMut(Range<usize>, &[f32]));
}

pub type Worker<'a> = Box<dyn ModelWork + 'a>;

impl<B: Backend> Weights<B> {
    fn worker(&self, model: &Arc<Transformer>, rows: usize, longest: usize) -> Worker<'_> {
        Box::new((self, Workspace::new(model, &self.device, rows, longest, None)))
    }
}

impl<B: Backend> Work for (&Weights<B>, Workspace<B>) {
    fn start(&mut self, sources: &[&[u32]]) -> Vec<Range<usize>> {
        self.1.start_decoding(self.0, sources)
    }

    fn extend(&mut self, frontier: Frontier<'_>, beams: LiveBeams<'_>, best: &mut [Vec<Candidate>]) {
        self.1
            .step(self.0, frontier, |kernels, rows, logits| kernels.extend_beams(logits, rows, beams, best));
    }

    fn score(&mut self, pairs: &[&[Vec<u32>; 2]]) -> Vec<f64> {
        let (weights, space) = self;
        space.piece.clear();
        pairs.iter().for_each(|[source, target]| space.piece.push([source, target], 0));
        space.score(weights)
    }
}

impl<B: Backend> ModelWork for (&Weights<B>, Workspace<B>) {
    fn for_logits(&mut self, frontier: Frontier<'_>, consume: &mut dyn FnMut(Range<usize>, &[f32])) {
        self.1.step(self.0, frontier, |kernels, rows, logits| consume(rows, &kernels.on_host(logits)));
    }
}
