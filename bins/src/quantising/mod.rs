//! What the two ONNX tools share.

pub mod config;
pub mod scoring;

use std::num::NonZeroUsize;

use muster_quant::runtime::Runtime;

use muster_cli::exit::Failure;
use muster_cli::threads;

/// The most threads, and the most streams.
pub const MOST_THREADS: usize = 1024;

/// Reads a flag's count, from 1 to `MOST`.
pub fn count_up_to<const MOST: usize>(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST);
    count.ok_or_else(|| format!("give a number from 1 to {MOST}"))
}

/// Loads ONNX Runtime. A tool does so before it starts any thread.
#[allow(unsafe_code)]
pub fn start_runtime(threads: Option<NonZeroUsize>) -> Result<Runtime, Failure> {
    let running = std::fs::read_dir("/proc/self/task").map_or(1, Iterator::count);
    assert_eq!(running, 1, "the runtime is loaded before any thread starts");
    // SAFETY: this is the only thread.
    Ok(unsafe { Runtime::start(threads.map_or_else(|| threads::fair_share(1), NonZeroUsize::get)) }?)
}
