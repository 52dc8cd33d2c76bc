//! What a launcher tells a process through its environment, before MPI starts.

use std::process::Command;

/// The variables in which Open MPI, MPICH and Slurm's `srun` give the job's size and this process's rank.
/// The innermost launcher comes first. A plain batch script has `SLURM_NTASKS` too, but no step.
const VARIABLES: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
];

/// A launcher that started this process as one of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launcher {
    /// The variable that gave the size.
    pub variable: &'static str,
    /// How many processes it started.
    pub size: usize,
    /// Which of them this is.
    pub rank: usize,
}

impl Launcher {
    /// The launcher of this process, or `None` if it runs alone.
    pub fn detect() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok()?.parse().ok())
    }

    /// Hides the launcher from `command`, which would otherwise take itself for this rank.
    pub fn hide_from(command: &mut Command) {
        VARIABLES.iter().for_each(|(size, _)| _ = command.env_remove(size));
    }

    fn from_variables(number: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        VARIABLES
            .iter()
            .find_map(|&(variable, rank)| {
                Some(Self { variable, size: number(variable)?, rank: number(rank)? })
            })
            .filter(|launcher| launcher.size > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size_under(variables: &[(&str, usize)]) -> Option<usize> {
        let number = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|&(_, value)| value);
        Launcher::from_variables(number).map(|launcher| launcher.size)
    }

    #[test]
    fn a_batch_script_is_no_launcher_but_srun_is() {
        assert_eq!(size_under(&[("SLURM_NTASKS", 8), ("SLURM_PROCID", 0)]), None);
        assert_eq!(size_under(&[("SLURM_STEP_NUM_TASKS", 8), ("SLURM_PROCID", 3)]), Some(8));
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let under_srun = |size| {
            let slurm = [("SLURM_STEP_NUM_TASKS", 8), ("SLURM_PROCID", 3)];
            size_under(&[slurm, [("OMPI_COMM_WORLD_SIZE", size), ("OMPI_COMM_WORLD_RANK", 0)]].concat())
        };
        assert_eq!(under_srun(2), Some(2));
        assert_eq!(under_srun(1), None);
    }
}
