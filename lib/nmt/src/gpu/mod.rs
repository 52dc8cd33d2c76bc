//! The arithmetic of a Transformer on a GPU: cuBLAS for the products, and our own kernels for the rest.

#[allow(unsafe_code)]
mod backend;
mod device;
mod uploads;

pub use backend::GpuKernels;
pub use device::Device;
