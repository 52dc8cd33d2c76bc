//! Where a model computes.

use crate::Error;
use crate::error::require;
use crate::gpu::Device;
use crate::kernels::Cpu;

/// What a process computes on. The default is the CPU.
#[derive(Clone)]
pub enum Hardware {
    /// The threads of rayon's pool.
    Cpu(Cpu),
    /// One GPU or more.
    Gpus(Vec<Device>),
}

impl Hardware {
    pub(crate) fn check(&self) -> Result<(), Error> {
        require(!matches!(self, Self::Gpus(devices) if devices.is_empty()), "count of GPUs", 0, "1 or more")
    }
}

impl Default for Hardware {
    fn default() -> Self {
        Self::Cpu(Cpu::default())
    }
}
