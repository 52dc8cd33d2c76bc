//! What the kernels of both trainers stand on: [`Simd`] picks vector instructions at run time, [`Pages`] holds long
//! arrays, and [`mix`] gives random bits that need no state.

mod pages;
#[allow(unsafe_code)]
mod simd;

pub use pages::Pages;
#[cfg(target_arch = "x86_64")]
pub use simd::x86::{Avx2, Avx512, Vnni};
pub use simd::{Portable, Simd};

/// The value at `position` of the SplitMix64 sequence that `key` starts. The GPU's prelude has the same function.
///
/// ```
/// assert_eq!([0, 1].map(|position| muster_cpu::mix(0, position)), [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
/// ```
#[inline(always)]
pub fn mix(key: u64, position: u64) -> u64 {
    let mut bits = key.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
