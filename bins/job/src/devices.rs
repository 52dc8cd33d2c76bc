//! Which GPUs a process takes.

use muster_collective::Collective;
use muster_gpu::{Gpu, Ring};

use muster_cli::exit::Failure;

/// A process's place among the ranks of its host, and their count.
pub type Place = (usize, usize);

/// The number of a rank's one GPU, where the ranks of a host take theirs from `first` on.
pub fn own_number(first: usize, (rank, _): Place) -> usize {
    // Slurm may show a task all of the job's GPUs, or those that it is bound to, whichever flag asked for them.
    let is_under_slurm = std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM_"));
    match Gpu::visible() {
        Ok(visible) if is_under_slurm && visible > first => first + rank % (visible - first),
        // Opening it tells what is missing.
        _ => first + rank,
    }
}

/// Opens the GPUs with these `numbers`. With a `collective`, NCCL joins them with those of the other ranks.
pub fn open(
    numbers: &[usize],
    collective: Option<&dyn Collective>,
) -> Result<(Vec<Gpu>, Option<Ring>), Failure> {
    let gpus = Gpu::open(numbers)?;
    let ring = collective.map(|collective| Ring::join(&gpus, collective)).transpose()?;
    Ok((gpus, ring))
}
