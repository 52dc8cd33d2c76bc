//! The threads of a tool.

use std::num::NonZeroUsize;

use muster_collective::Cores;
use rayon::ThreadPoolBuilder;

use crate::exit::Failure;

/// The cores that this process may use, divided among the `sharers` that may use them.
pub fn fair_share(sharers: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    (cores / sharers).max(1)
}

/// What to tell the user of a rank whose launcher has bound it to too few `cores` for its `threads`, or has left
/// cores idle that its machine would allow.
pub fn advice_on_binding(Cores { own, in_use, allowed, .. }: Cores, threads: usize) -> Option<String> {
    let cure = "use mpirun --bind-to none, or srun --cpus-per-task";
    if own < threads && own < allowed {
        Some(format!("a rank is bound to {own} core(s), on which its {threads} threads take turns; {cure}"))
    } else if own == 1 && 2 * in_use <= allowed && std::env::var_os("OMPI_MCA_orte_bound_at_launch").is_some()
    {
        Some(format!("each rank is bound to one core, so {in_use} of {allowed} are used; {cure}"))
    } else {
        None
    }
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
