//! Keeps an outer launcher out of a command's environment.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

/// Open MPI's name for the folder that all of a user's `mpirun`s on a host share.
pub(crate) const MPI_SESSION_VARIABLE: &str = "OMPI_MCA_orte_top_session_dir";

/// A folder for one command alone. Two `mpirun`s that share one race to make and to remove it, and the loser fails.
pub(crate) fn own_mpi_session() -> PathBuf {
    let base = env::var_os("OMPI_MCA_orte_tmpdir_base").map_or_else(env::temp_dir, PathBuf::from);
    base.join(format!("ompi.{:016x}", RandomState::new().hash_one(std::process::id())))
}

/// Whether a variable tells a process that it is a rank of a running job. A trial that inherited one would try to
/// join its node's job. The user's own settings, such as `OMPI_MCA_btl`, are none of these.
pub(crate) fn belongs_to_a_launcher(name: &str) -> bool {
    const PREFIXES: [&str; 15] = [
        "OMPI_COMM_WORLD_",
        "OMPI_MCA_ess",
        "OMPI_MCA_orte_app_num",
        "OMPI_MCA_orte_bound_at_launch",
        "OMPI_MCA_orte_ess_",
        "OMPI_MCA_orte_hnp_uri",
        "OMPI_MCA_orte_jobfam_",
        "OMPI_MCA_orte_local_daemon_uri",
        "OMPI_MCA_orte_num_",
        "OMPI_MCA_orte_precondition_",
        "OMPI_WORLD_",
        "PMI_",
        "MPI_LOCAL",
        "SLURM_PMI",
        "SLURM_STEP",
    ];
    const NAMES: [&str; 14] = [
        "OMPI_APP_CTX_NUM_PROCS",
        "OMPI_ARGV",
        "OMPI_COMMAND",
        "OMPI_FILE_LOCATION",
        "OMPI_FIRST_RANKS",
        "OMPI_MCA_initial_wdir",
        "OMPI_MCA_num_procs",
        "OMPI_MCA_orte_launch",
        "OMPI_MCA_pmix",
        "OMPI_NUM_APP_CTX",
        "OMPI_UNIVERSE_SIZE",
        "OPAL_USER_PARAMS_GIVEN",
        "PRTE_LAUNCHED",
        "SLURM_PROCID",
    ];
    NAMES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || (name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_"))
}
