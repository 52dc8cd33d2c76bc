//! The arithmetic of a Transformer on the CPU.
//!
//! Matrices are row-major, with one row per token and no padding. Each row's result is independent of the
//! other rows, so how a batch is divided changes only the order in which gradients are summed.

mod activation;
mod attention;
mod backend;
mod buffer;
mod dropout;
mod embedding;
mod logits;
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
pub use attention::{Attended, Heads, Span};
pub use buffer::Buffer;
pub use dropout::{Mask, mix};
pub use embedding::{NO_WORD, Positions};
pub use logits::Candidate;
pub use packing::Packed;
pub use product::Finish;
pub use update::{Adam, Step};

/// An instruction set that this CPU has, chosen at run time because one binary runs on a mixed cluster.
#[derive(Clone, Copy, Debug)]
pub struct Simd(Path);

#[derive(Clone, Copy, Debug)]
enum Path {
    #[cfg(target_arch = "x86_64")]
    Bf16(x86::Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Portable,
}

impl Simd {
    /// All that this CPU has for `f32`, the fastest first. There is always one.
    pub fn available() -> Vec<Self> {
        let paths = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Path::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Path::Avx2),
            Some(Path::Portable),
        ];
        paths.into_iter().flatten().map(Self).collect()
    }

    /// The same set with the factors of large products rounded to bfloat16, if it has such dot products.
    pub fn with_bfloat16(self) -> Option<Self> {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Path::Avx512(_) | Path::Bf16(_) => x86::Avx512::detect().map(Path::Bf16).map(Self),
            _ => None,
        }
    }

    /// `avx512-bf16`, `avx512`, `avx2` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Path::Bf16(_) => "avx512-bf16",
            #[cfg(target_arch = "x86_64")]
            Path::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Path::Avx2(_) => "avx2",
            Path::Portable => "portable",
        }
    }
}

/// Runs `$body` with `$isa` bound to an [`vector::Isa`]. What it calls must be inlined to share the instruction
/// set. Only with `factors` is the bfloat16 form told from plain AVX-512.
macro_rules! dispatch {
    (factors $simd:expr, |$isa:pat_param| $body:expr) => {
        match $simd.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::Path::Bf16(isa) => isa.run(
                #[inline(always)]
                |$isa| $body,
            ),
            _ => dispatch!($simd, |$isa| $body),
        }
    };
    ($simd:expr, |$isa:pat_param| $body:expr) => {
        match $simd.without_bfloat16().0 {
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::Path::Avx512(isa) => isa.run(
                #[inline(always)]
                |$isa| $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::Path::Avx2(isa) => isa.run(
                #[inline(always)]
                |$isa| $body,
            ),
            _ => $crate::kernels::vector::Portable.run(
                #[inline(always)]
                |$isa| $body,
            ),
        }
    };
}
use dispatch;

impl Simd {
    fn without_bfloat16(self) -> Self {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Path::Bf16(isa) => Self(Path::Avx512(isa.plain())),
            _ => self,
        }
    }
}

/// One thread's kernels, with the scratch memory that they need.
pub struct Kernels {
    simd: Simd,
    /// Blocks of the two factors of a product, in the order in which its inner loop reads them.
    left: Buffer,
    right: Buffer,
    attention: attention::Scratch,
}

impl Kernels {
    /// Kernels for heads of up to `head_width` values over sentences of up to `longest` tokens.
    pub fn new(simd: Simd, head_width: usize, longest: usize) -> Self {
        Self {
            simd,
            left: Buffer::zeroed(product::LEFT_SCRATCH),
            right: Buffer::zeroed(product::RIGHT_SCRATCH),
            attention: attention::Scratch::new(head_width, longest),
        }
    }

    /// Its instruction set.
    pub fn simd(&self) -> Simd {
        self.simd
    }
}
