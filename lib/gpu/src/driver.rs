//! The few calls that all else is made of. A build without CUDA has no implementation, and so can open no device.

use crate::Error;

/// The threads of every block, as in the prelude.
pub const THREADS: usize = 256;
/// The threads that run in step.
pub const WARP: usize = 32;

pub type Address = u64;
/// A pointer that only a library understands.
pub type Handle = usize;
/// What NCCL's ranks find each other by.
pub type RingId = [u8; 128];

pub struct Properties {
    pub name: String,
    pub processors: usize,
}

/// Whether a multiply and an add may be rounded as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// They may.
    Fused,
    /// Each is rounded, so that results are the CPU's to the bit.
    Separate,
}

/// The bytes of one argument of a kernel. A slice is its address and its length.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Argument(pub(crate) [u64; 2]);

/// What the factors of a product may be rounded to. Sums and results are `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Precision {
    Float32,
    TensorFloat32,
    BFloat16,
}

/// A product in cuBLAS's terms, whose matrices are column-major.
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub struct Gemm {
    /// m, n and k.
    pub sizes: [usize; 3],
    /// A and B: the address, the leading dimension, and whether it is transposed.
    pub factors: [(Address, usize, bool); 2],
    pub output: Address,
    pub adds: bool,
    pub precision: Precision,
}

/// One device. Any thread may call it.
pub trait Driver: Send + Sync {
    fn allocate(&self, bytes: usize) -> Result<Address, Error>;
    fn free(&self, address: Address);
    /// Host memory that the device can reach directly.
    fn pin(&self, bytes: usize) -> Result<*mut u8, Error>;
    fn unpin(&self, memory: *mut u8);
    fn clear(&self, address: Address, bytes: usize) -> Result<(), Error>;
    /// A few bytes join the queue. More wait for all earlier work.
    fn write(&self, address: Address, bytes: &[u8]) -> Result<(), Error>;
    /// Waits for all earlier work.
    fn read(&self, address: Address, bytes: &mut [u8]) -> Result<(), Error>;
    /// From the device whose context is `source`, which may be this one.
    fn copy(&self, to: Address, from: Address, source: Handle, bytes: usize) -> Result<(), Error>;
    fn context(&self) -> Handle;
    /// Lets it reach the memory of the device `number`, whose context is `peer`, if the hardware can.
    fn reach(&self, number: usize, peer: Handle) -> Result<(), Error>;

    fn load(&self, source: &str, rounding: Rounding) -> Result<Handle, Error>;
    fn kernel(&self, module: Handle, name: &str) -> Result<Handle, Error>;
    fn launch(&self, kernel: (&str, Handle), blocks: [usize; 2], arguments: &[Argument])
    -> Result<(), Error>;

    fn load_products(&self) -> Result<(), Error>;
    fn multiply(&self, gemm: Gemm) -> Result<(), Error>;

    fn load_ring(&self) -> Result<(), Error>;
    fn new_ring_id(&self) -> Result<RingId, Error>;
    /// One thread's NCCL calls for several devices must lie between the two ends of a group.
    fn group(&self, is_start: bool) -> Result<(), Error>;
    /// The device takes the place `rank` among `size`, once the group ends.
    fn join_ring(&self, id: RingId, rank: usize, size: usize) -> Result<(), Error>;
    /// Sums `count` values in place, which are `f32` or else `i64`. If it `is_aside`, later work does not wait for it.
    fn sum_in_ring(
        &self,
        address: Address,
        count: usize,
        is_float: bool,
        is_aside: bool,
    ) -> Result<(), Error>;
    /// Makes later work wait for the sums that were set aside.
    fn rejoin(&self) -> Result<(), Error>;
}
