//! Opening devices, and keeping their first failure.

use std::sync::{Arc, OnceLock};

use crate::driver::{Driver, Properties, THREADS};
use crate::{Error, cuda};

/// One device.
#[derive(Clone)]
pub struct Gpu {
    pub(crate) driver: Arc<dyn Driver>,
    properties: Arc<Properties>,
    failure: Arc<OnceLock<Error>>,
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
        let gpus: Vec<Self> = numbers.iter().map(open).collect::<Result<_, Error>>()?;
        // Copies between them would otherwise pass through the host.
        for (gpu, own) in gpus.iter().zip(numbers) {
            let mut peers = gpus.iter().zip(numbers).filter(|(_, number)| *number != own);
            peers.try_for_each(|(peer, &number)| gpu.driver.reach(number, peer.driver.context()))?;
        }
        Ok(gpus)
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
    pub(crate) fn attempt<T>(&self, call: impl FnOnce(&dyn Driver) -> Result<T, Error>) -> Option<T> {
        self.check().and_then(|()| call(&*self.driver)).map_err(|error| self.failure.set(error)).ok()
    }
}
