//! CUDA devices. The driver, NVRTC, cuBLAS and NCCL are loaded when they are first needed.
//!
//! A [`Gpu`] holds a [`Buffer`] for each array, and runs the kernels of a [`Module`] on their [`Slice`]s. A [`Ring`] sums over
//! the devices of all ranks.
//!
//! All of a device's work goes to its default stream, and so happens in the order of the calls. Only a ring's
//! sums may be set aside. A device reports
//! a fault long after the call that caused it, so calls return nothing: the device keeps its first failure, later calls do
//! nothing, and [`Gpu::check`] must be asked before any result is trusted.
//!
//! ```
//! use muster_gpu::{Error, Gpu};
//!
//! fn through_a_device(values: &[f32]) -> Result<Vec<f32>, Error> {
//!     let gpu = Gpu::open(&[0])?.remove(0);
//!     let copy = gpu.download(&gpu.upload(values)[1..]);
//!     gpu.check().map(|()| copy)
//! }
//!
//! match through_a_device(&[1.0, 2.0, 3.0]) {
//!     Ok(copy) => assert_eq!(copy, [2.0, 3.0]),
//!     Err(error) => assert!(matches!(error, Error::BuiltWithoutCuda | Error::NoDriver | Error::NoDevice { .. })),
//! }
//! ```

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod device;
mod driver;
mod error;
#[allow(unsafe_code)]
mod kernels;
#[allow(unsafe_code)]
mod memory;
mod products;
mod ring;

pub use device::Gpu;
pub use driver::{Argument, Precision, Rounding, THREADS, WARP};
pub use error::Error;
pub use kernels::Module;
pub use memory::{Buffer, Pinned, Slice};
pub use products::Factor;
pub use ring::{Ring, Summable};

#[cfg(not(feature = "cuda"))]
mod cuda {
    use std::sync::Arc;

    use crate::Error;
    use crate::driver::{Driver, Properties};

    pub fn has_driver() -> bool {
        false
    }

    pub fn visible(_: usize) -> Result<usize, Error> {
        Err(Error::BuiltWithoutCuda)
    }

    pub fn open(_: usize) -> Result<(Arc<dyn Driver>, Properties), Error> {
        Err(Error::BuiltWithoutCuda)
    }
}
