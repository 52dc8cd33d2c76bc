//! Vector instructions, chosen at run time, because one binary runs on a mixed cluster.
//!
//! A crate writes each kernel once, over a trait of its own, and implements that for the proofs here.
//! [`dispatch!`](crate::dispatch) compiles the kernel for each of them.

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Simd {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Portable,
}

impl Simd {
    /// All that this CPU has, the fastest first. There is always one.
    pub fn available() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::<false>::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            Some(Self::Portable),
        ];
        sets.into_iter().flatten().collect()
    }

    /// The fastest that this CPU has.
    pub fn fastest() -> Self {
        Self::available()[0]
    }

    /// `avx512`, `avx2` or `portable`.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            Self::Portable => "portable",
        }
    }
}

/// Runs `$body` with `$isa` bound to the proof of a [`Simd`]. What it calls must be inlined to share the instructions.
#[macro_export]
macro_rules! dispatch {
    ($simd:expr, |$isa:pat_param| $body:expr) => {
        match $simd {
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx512(isa) => isa.run(
                #[inline(always)]
                |$isa| $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::Simd::Avx2(isa) => isa.run(
                #[inline(always)]
                |$isa| $body,
            ),
            $crate::Simd::Portable => $crate::Portable.run(
                #[inline(always)]
                |$isa| $body,
            ),
        }
    };
}

/// The instructions that every CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

impl Portable {
    /// Runs `kernel` as it is.
    #[inline]
    pub fn run<R>(self, kernel: impl FnOnce(Self) -> R) -> R {
        kernel(self)
    }
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    /// Proof that this CPU has AVX-512, and with `BF16` its dot products of bfloat16.
    #[derive(Clone, Copy, Debug)]
    pub struct Avx512<const BF16: bool = false>(());

    /// Proof that this CPU has AVX-512 with its dot products of bytes.
    #[derive(Clone, Copy, Debug)]
    pub struct Vnni(());

    /// Proof that this CPU has AVX2 and fused multiply-add, which is used only where a kernel asks for it.
    #[derive(Clone, Copy, Debug)]
    pub struct Avx2(());

    macro_rules! features {
        ($proof:ty: $($feature:tt),+) => {
            impl $proof {
                /// The proof, if this CPU has the instructions.
                pub fn detect() -> Option<Self> {
                    ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
                }

                /// Compiles `kernel`, which must be inlined, with these instructions.
                #[inline(always)]
                pub fn run<R>(self, kernel: impl FnOnce(Self) -> R) -> R {
                    $(#[target_feature(enable = $feature)])+
                    fn enabled<R>(isa: $proof, kernel: impl FnOnce($proof) -> R) -> R {
                        kernel(isa)
                    }
                    // SAFETY: `self` proves the features.
                    unsafe { enabled(self, kernel) }
                }
            }
        };
    }

    features!(Avx512<false>: "avx512f", "avx512bw", "avx512dq", "avx512vl", "bmi1", "bmi2", "popcnt");
    features!(Avx512<true>: "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512bf16");
    features!(Vnni: "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni");
    features!(Avx2: "avx2", "fma", "bmi1", "bmi2", "popcnt");
}
