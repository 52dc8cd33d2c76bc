//! What the two ONNX tools share.

pub mod config;
pub mod scoring;

use std::num::NonZeroUsize;

use muster_quant::runtime::Runtime;

use crate::exit::Failure;
use crate::threads;

impl From<muster_quant::Error> for Failure {
    fn from(error: muster_quant::Error) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}

/// Loads ONNX Runtime. A tool does so before it starts any thread.
#[allow(unsafe_code)]
pub fn start_runtime(threads: Option<NonZeroUsize>) -> Result<Runtime, Failure> {
    let running = std::fs::read_dir("/proc/self/task").map_or(1, Iterator::count);
    assert_eq!(running, 1, "the runtime is loaded before any thread starts");
    // SAFETY: this is the only thread.
    Ok(unsafe { Runtime::start(threads.map_or_else(|| threads::fair_share(1), NonZeroUsize::get)) }?)
}
