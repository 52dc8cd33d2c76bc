//! Where a training runs.

use muster_collective::{Collective, Solo};
use muster_cpu::Simd;

use crate::gpu::Accelerator;

/// Where a training runs, which changes no byte of its model. By default it is this process's CPU, alone.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    /// The vector instructions to use.
    pub simd: Simd,
    /// A GPU to grow the trees on.
    pub gpu: Option<&'a Accelerator>,
    /// The way to the other ranks, which all make the same calls.
    pub collective: &'a dyn Collective,
}

impl Default for Machine<'_> {
    fn default() -> Self {
        Self { simd: Simd::fastest(), gpu: None, collective: &Solo }
    }
}
