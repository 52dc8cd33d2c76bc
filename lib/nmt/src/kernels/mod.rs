//! The arithmetic of a Transformer on the CPU.
//!
//! Matrices are row-major, with one row per token and no padding. Each row's result is independent of the
//! other rows, so how a batch is divided changes only the order in which gradients are summed.

mod activation;
#[allow(unsafe_code)]
mod alike;
mod attention;
mod backend;
#[allow(unsafe_code)]
mod byte_tiles;
mod dropout;
mod embedding;
mod integer;
mod logits;
mod muon;
mod norm;
#[allow(unsafe_code)]
mod packing;
#[allow(unsafe_code)]
mod product;
#[allow(unsafe_code)]
mod small;
#[cfg(test)]
mod tests;
mod update;
#[allow(unsafe_code)]
mod vector;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

pub use activation::Activation;
use alike::dispatch_alike;
pub use attention::{Attended, Heads, Span};
pub use dropout::Mask;
pub use embedding::{Frequencies, NO_WORD, Positions};
pub use integer::DEEPEST_QUANTISED;
pub use logits::Candidate;
pub use muon::{Muon, Orthogonaliser};
use muster_cpu::{Pages, Simd, dispatch};
use muster_gpu::Precision;
pub use packing::Packed;
pub use product::Finish;
pub use update::{Adam, Step};

/// Zeroed floats, aligned for any vector. A part that is never touched costs no memory.
pub type Buffer = Pages<f32>;

/// How the CPU computes. By default it uses its fastest instructions, and rounds nothing.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The vector instructions.
    pub simd: Simd,
    /// What the factors of large products are rounded to, if `simd` can do that.
    pub precision: Precision,
    /// Whether they are rounded to 8-bit integers instead, which is only for translating.
    pub quantises: bool,
}

impl Default for Cpu {
    fn default() -> Self {
        Self { simd: Simd::fastest(), precision: Precision::Float32, quantises: false }
    }
}

impl Cpu {
    /// The proof that it has the dot products of bfloat16, if those are wanted.
    #[cfg(target_arch = "x86_64")]
    fn bfloat16(self) -> Option<muster_cpu::Avx512<true>> {
        matches!((self.simd, self.precision), (Simd::Avx512(_), Precision::BFloat16))
            .then(muster_cpu::Avx512::<true>::detect)?
    }

    /// Whether its products are less exact than `f32`.
    pub fn rounds_factors(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.bfloat16().is_some();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// `avx512-bf16`, `avx512`, `avx2` or `portable`.
    pub fn name(self) -> &'static str {
        if self.rounds_factors() { "avx512-bf16" } else { self.simd.name() }
    }
}

/// [`dispatch!`] for the kernels that read or pack the factors of large products, which may be bfloat16.
macro_rules! dispatch_factors {
    ($cpu:expr, |$isa:pat_param| $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            cpu if cpu.rounds_factors() => cpu.bfloat16().expect("it rounds").run(
                #[inline(always)]
                |$isa| $body,
            ),
            cpu => muster_cpu::dispatch!(cpu.simd, |$isa| $body),
        }
    };
}
use dispatch_factors;

/// One thread's kernels, with the scratch memory that they need.
pub struct Kernels {
    cpu: Cpu,
    /// Blocks of the two factors of a product, in the order in which its inner loop reads them.
    left: Buffer,
    right: Buffer,
    rounded: integer::Rows,
    attention: attention::Scratch,
}

impl Kernels {
    /// Kernels for heads of up to `head_width` values over sentences of up to `longest` tokens.
    pub fn new(cpu: Cpu, head_width: usize, longest: usize) -> Self {
        Self {
            cpu,
            left: Buffer::zeroed(product::LEFT_SCRATCH),
            right: Buffer::zeroed(product::RIGHT_SCRATCH),
            rounded: integer::Rows::default(),
            attention: attention::Scratch::new(head_width, longest),
        }
    }
}
