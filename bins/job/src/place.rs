//! Where a process stands on its host, and so which GPU it takes.

use std::env;

use muster_gpu::Gpu;

/// A process among the ranks of its host.
#[derive(Clone, Copy)]
pub struct Place {
    /// Its number, from 0.
    pub rank: usize,
    /// How many they are.
    pub ranks: usize,
}

impl Place {
    /// For a process that does not start MPI, and so has only its launcher's variables to go by.
    pub fn from_launcher() -> Self {
        let number = |names: [&str; 2]| names.into_iter().find_map(|name| env::var(name).ok()?.parse().ok());
        let ranks = number(["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]).unwrap_or(1).max(1);
        Self { rank: number(["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"]).unwrap_or(0) % ranks, ranks }
    }

    /// The number of its one GPU, where the ranks of a host take theirs from `first` on.
    pub fn own_gpu(self, first: usize) -> usize {
        // Slurm may show a task all of the job's GPUs, or those that it is bound to, whichever flag asked for them.
        let is_under_slurm = env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM_"));
        match Gpu::visible() {
            Ok(visible) if is_under_slurm && visible > first => first + self.rank % (visible - first),
            // Opening it tells what is missing.
            _ => first + self.rank,
        }
    }
}
