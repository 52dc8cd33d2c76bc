//! CUDA devices. The driver, NVRTC, cuBLAS and NCCL are loaded when they are first needed.
//!
//! All of a device's work goes to its default stream, and so happens in the order of the calls. A device reports
//! a fault long after the call that caused it, so calls return nothing: the device keeps its first failure, later calls do
//! nothing, and [`Gpu::check`] must be asked before any result is trusted.

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod driver;
mod error;
#[allow(unsafe_code)]
mod kernels;
#[allow(unsafe_code)]
mod memory;
mod products;
mod ring;

use std::sync::{Arc, OnceLock};

use driver::{Driver, Properties};
pub use error::Error;
pub use kernels::{Argument, Module, Rounding, THREADS, WARP};
pub use memory::{Buffer, Pinned, Slice};
pub use products::{Factor, Precision};
pub use ring::{Ring, Summable};

/// One device.
#[derive(Clone)]
pub struct Gpu {
    driver: Arc<dyn Driver>,
    properties: Arc<Properties>,
    failure: Arc<OnceLock<Error>>,
}

#[cfg(not(feature = "cuda"))]
mod cuda {
    use super::*;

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

impl Gpu {
    /// Whether this machine has NVIDIA's driver, working or not.
    pub fn has_driver() -> bool {
        cuda::has_driver()
    }

    /// How many devices this process can see.
    pub fn visible() -> Result<usize, Error> {
        cuda::visible(0)
    }

    /// Opens devices by their numbers among those that are visible. They feed one another, so they fail together.
    pub fn open(numbers: &[usize]) -> Result<Vec<Self>, Error> {
        let failure = Arc::new(OnceLock::new());
        let open = |&number| {
            let (driver, properties) = cuda::open(number)?;
            Ok(Self { driver, properties: properties.into(), failure: failure.clone() })
        };
        numbers.iter().map(open).collect()
    }

    /// The first failure of this device, or of one that was opened with it.
    pub fn check(&self) -> Result<(), Error> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Such as `NVIDIA H100 PCIe`.
    pub fn name(&self) -> &str {
        &self.properties.name
    }

    /// The blocks of a kernel that strides over `items`: enough to fill the device, and no more than have work.
    pub fn blocks_for(&self, items: usize) -> usize {
        items.div_ceil(THREADS).min(8 * self.properties.processors)
    }

    /// Makes a call, unless one has failed before.
    fn attempt<T>(&self, call: impl FnOnce(&dyn Driver) -> Result<T, Error>) -> Option<T> {
        self.check().and_then(|()| call(&*self.driver)).map_err(|error| self.failure.set(error)).ok()
    }
}
