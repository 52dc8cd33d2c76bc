//! Why a process cannot join its job.

use crate::Launcher;

/// Why a process cannot join the job that it was started for.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "started as one of {} ranks ({}), but built without MPI; run it without a launcher, \
         or rebuild it with the `mpi` feature",
        .0.size, .0.variable
    )]
    BuiltWithoutMpi(Launcher),
    #[error(
        "the launcher started {} ranks ({}), but MPI connected {connected}; use the mpirun of {library}, \
         or srun with --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH",
        .launcher.size, .launcher.variable
    )]
    WrongLauncher { launcher: Launcher, connected: usize, library: String },
    #[error(
        "srun started {} ranks without PMIx, which {library} needs; use srun --mpi=pmix, or mpirun",
        .launcher.size
    )]
    NoPmix { launcher: Launcher, library: String },
}
