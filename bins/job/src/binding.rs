//! Launchers bind ranks to cores, and by default to too few.

use muster_collective::Cores;

use crate::nodes::Tether;

/// What to tell the user of a rank whose launcher has bound it to too few `cores` for its `threads`, or has left
/// cores idle that its machine would allow.
pub fn advice_on_binding(Cores { own, in_use, allowed, .. }: Cores, threads: usize) -> Option<String> {
    let cure = "use mpirun --bind-to none, or srun --cpus-per-task";
    // Open MPI 4 says that it has bound a rank, and 5 only that it has started one.
    let has = |name| std::env::var_os(name).is_some();
    let may_be_bound =
        has("OMPI_MCA_orte_bound_at_launch") || (has("PRTE_LAUNCHED") && !Tether::is_expected());
    if own < threads && own < allowed {
        Some(format!("a rank is bound to {own} core(s), on which its {threads} threads take turns; {cure}"))
    } else if own == 1 && 2 * in_use <= allowed && may_be_bound {
        Some(format!("each rank is bound to one core, so {in_use} of {allowed} are used; {cure}"))
    } else {
        None
    }
}
