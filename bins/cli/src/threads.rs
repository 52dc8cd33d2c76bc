//! The threads of a tool.

use std::num::NonZeroUsize;

use rayon::ThreadPoolBuilder;

use crate::exit::Failure;

/// The cores that this process may use, divided among the `sharers` that may use them.
pub fn fair_share(sharers: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    (cores / sharers).max(1)
}

/// Starts a pool with the main thread in it, which so hands work over without sleeping. MPI stays on that thread.
pub fn start(threads: usize) -> Result<(), Failure> {
    build(ThreadPoolBuilder::new().use_current_thread(), threads)
}

/// Starts a pool beside the main thread, which stays free to talk to other ranks while the pool computes.
pub fn start_beside(threads: usize) -> Result<(), Failure> {
    build(ThreadPoolBuilder::new(), threads)
}

fn build(pool: ThreadPoolBuilder, threads: usize) -> Result<(), Failure> {
    pool.num_threads(threads)
        .build_global()
        .map_err(|error| Failure::failed(format!("cannot start {threads} threads: {error}; lower --threads")))
}
