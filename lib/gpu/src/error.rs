//! What keeps a device from working.

/// Why a device cannot be used, or has stopped.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "a GPU was asked for, but this was built without CUDA; rebuild it with the `cuda` feature, or use the CPU"
    )]
    BuiltWithoutCuda,
    #[error(
        "a GPU was asked for, but NVIDIA's driver (libcuda.so.1) is not installed here; install it, or use the CPU"
    )]
    NoDriver,
    #[error(
        "{name} ({file}) cannot be loaded; install CUDA 12 or 13 or the Python package {package}, and put its folder in LD_LIBRARY_PATH"
    )]
    NoLibrary { name: &'static str, file: &'static str, package: &'static str },
    #[error(
        "GPU {number} is needed, but {visible} are visible here; check CUDA_VISIBLE_DEVICES, or start fewer ranks"
    )]
    NoDevice { number: usize, visible: usize },
    #[error(
        "GPU {number} has not enough memory: {} MiB more were needed, and {} of {} MiB are free; \
         use more GPUs, or a smaller table or model",
        .wanted.div_ceil(1 << 20), .free >> 20, .total >> 20
    )]
    OutOfMemory { number: usize, wanted: usize, free: usize, total: usize },
    #[error("NVRTC cannot compile the kernels for {target}: {log}; use an NVRTC that knows this GPU")]
    Compilation { target: String, log: String },
    #[error(
        "{call} has failed on GPU {number} with {reason}; check the device and the driver's version with nvidia-smi"
    )]
    Call { number: usize, call: String, reason: String },
}

impl muster_formats::Fault for Error {
    /// Something that was asked for is missing, rather than broken.
    fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::BuiltWithoutCuda | Self::NoDriver | Self::NoLibrary { .. } | Self::NoDevice { .. }
        )
    }
}
