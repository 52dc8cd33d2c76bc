//! A GPU that is ready for a Transformer.

use std::sync::Arc;

use muster_gpu::{Error, Gpu, Module, Precision, Rounding};

/// A GPU with the kernels loaded.
#[derive(Clone)]
pub struct Device {
    pub(crate) kernels: Arc<Module>,
    pub(super) precision: Precision,
}

impl Device {
    /// Its products round their factors to `precision`.
    pub fn new(gpu: &Gpu, precision: Precision) -> Result<Self, Error> {
        gpu.load_products()?;
        let source = concat!(include_str!("rows.cu"), include_str!("spans.cu"));
        Ok(Self { kernels: gpu.compile(source, Rounding::Fused)?.into(), precision })
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        self.kernels.gpu()
    }
}
