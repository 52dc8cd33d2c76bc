//! What a command finds in its environment, and what it must not.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::template::text_of;

/// Linux refuses to start a program with a longer variable; `{params}` has no such limit.
const LONGEST_VALUE: usize = 100_000;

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
    const PREFIXES: [&str; 14] = [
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
        "PMI_",
        "MPI_LOCAL",
        "SLURM_PMI",
        "SLURM_STEP",
    ];
    const NAMES: [&str; 12] = [
        "OMPI_APP_CTX_NUM_PROCS",
        "OMPI_ARGV",
        "OMPI_COMMAND",
        "OMPI_FILE_LOCATION",
        "OMPI_FIRST_RANKS",
        "OMPI_MCA_initial_wdir",
        "OMPI_MCA_orte_launch",
        "OMPI_MCA_pmix",
        "OMPI_NUM_APP_CTX",
        "OMPI_UNIVERSE_SIZE",
        "PRTE_LAUNCHED",
        "SLURM_PROCID",
    ];
    NAMES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || (name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_"))
}

/// `MUSTER_PARAM_NAME` for each parameter, in upper case and with `_` for punctuation.
/// Names that would then be the same keep their own letters.
pub fn parameter_variables(params: &Map<String, Value>) -> Vec<(String, String)> {
    let shouted = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric(), "_").to_uppercase();
    let mut uses = std::collections::HashMap::<String, usize>::new();
    params.keys().for_each(|name| *uses.entry(shouted(name)).or_default() += 1);
    let variable =
        |name: &str| if uses[&shouted(name)] == 1 { shouted(name) } else { name.replace(['=', '\0'], "_") };
    let variables =
        params.iter().map(|(name, value)| (format!("MUSTER_PARAM_{}", variable(name)), text_of(value)));
    variables.filter(|(_, value)| value.len() <= LONGEST_VALUE && !value.contains('\0')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn names_are_shouted_unless_they_would_collide() {
        let params = json!({"learning-rate": 0.5, "C": 1, "c": "x y"});
        let variables = parameter_variables(params.as_object().unwrap());
        let shown: Vec<String> = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(shown, ["MUSTER_PARAM_LEARNING_RATE=0.5", "MUSTER_PARAM_C=1", "MUSTER_PARAM_c=x y"]);
    }
}
