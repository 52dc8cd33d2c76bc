//! Sums over the devices of all ranks, by NCCL.

use muster_collective::Collective;

use crate::driver::RingId;
use crate::{Error, Gpu, Slice};

/// A type that NCCL can sum.
pub trait Summable {
    /// Whether it is `f32`, and not `i64`.
    const IS_FLOAT: bool;
}

impl Summable for f32 {
    const IS_FLOAT: bool = true;
}

impl Summable for i64 {
    const IS_FLOAT: bool = false;
}

/// This rank's devices among all. A device can be in one ring, and in that only once.
pub struct Ring {
    gpus: Vec<Gpu>,
    has_one_device_a_rank: bool,
}

impl Gpu {
    /// Loads NCCL, and does nothing with it.
    pub fn load_ring(&self) -> Result<(), Error> {
        self.driver.load_ring()
    }
}

impl Ring {
    /// All ranks call it together. MPI carries the id by which they find each other.
    pub fn join(gpus: &[Gpu], collective: &dyn Collective) -> Result<Self, Error> {
        let counts = collective.gather(gpus.len());
        let (first, size): (usize, usize) = (counts[..collective.rank()].iter().sum(), counts.iter().sum());
        let mut id: RingId = if collective.rank() == 0 { gpus[0].driver.new_ring_id()? } else { [0; _] };
        collective.broadcast(&mut id);
        gpus[0].driver.group(true)?;
        (first..).zip(gpus).try_for_each(|(rank, gpu)| gpu.driver.join_ring(id, rank, size))?;
        gpus[0]
            .driver
            .group(false)
            .map(|()| Self { gpus: gpus.to_vec(), has_one_device_a_rank: size == counts.len() })
    }

    /// Sums in place. `values` has a slice on each of this rank's devices, and all ranks give the same length.
    ///
    /// A rank whose device has failed takes no part, and the others wait until it ends the job. So it must ask
    /// [`Gpu::check`] or call [`Ring::leave_if_failed`] before it waits for them in turn.
    pub fn sum<'a, T: Summable + 'a>(&self, values: impl IntoIterator<Item = &'a mut Slice<T>>) {
        self.gpus[0].attempt(|first| {
            first.group(true)?;
            for (gpu, values) in self.gpus.iter().zip(values) {
                gpu.driver.sum_in_ring(values.address(), values.len(), T::IS_FLOAT, false)?;
            }
            first.group(false)
        });
    }

    /// Whether sums may be set aside. Where a process has several devices, one's allocation can block another's part
    /// in a sum, and wait for that sum itself.
    pub fn can_overlap(&self) -> bool {
        self.has_one_device_a_rank
    }

    /// Sums in place after the device's earlier work, and beside its later work. That must leave `values` alone until
    /// [`Ring::rejoin`].
    pub fn sum_aside(&self, values: &mut Slice<f32>) {
        assert!(self.can_overlap());
        self.gpus[0].attempt(|driver| {
            driver.group(true)?;
            driver.sum_in_ring(values.address(), values.len(), true, true)?;
            driver.group(false)
        });
    }

    /// Makes the device's later work wait for those sums.
    pub fn rejoin(&self) {
        self.gpus[0].attempt(|driver| driver.rejoin());
    }

    /// Unwinds if a device has failed, for a caller that cannot return an error. [`Gpu::check`] then tells why.
    pub fn leave_if_failed(&self) {
        if let Err(error) = self.gpus[0].check() {
            std::panic::resume_unwind(Box::new(error));
        }
    }
}
