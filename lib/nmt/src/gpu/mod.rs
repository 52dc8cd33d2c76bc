//! The arithmetic of a Transformer on a GPU: cuBLAS for the products, and our own kernels for the rest.

mod backend;
mod uploads;

use std::sync::Arc;

pub use backend::GpuKernels;
use muster_gpu::{Gpu, Module, Precision, Rounding};

use crate::Error;
use crate::model::{Layout, Weights};

/// A GPU with the kernels loaded.
#[derive(Clone)]
pub struct Device {
    pub(crate) kernels: Arc<Module>,
    precision: Precision,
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

    /// A copy on it of `values`, which follow `layout`.
    pub fn weights(&self, layout: &Layout, values: &[f32]) -> Weights<GpuKernels> {
        Weights::on(self.clone(), layout, self.gpu().upload(values), true)
    }
}
