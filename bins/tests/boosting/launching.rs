//! How the tools start.

use crate::scratch::Scratch;

#[test]
fn only_the_trainer_loads_mpi() {
    let scratch = Scratch::new();
    let loads_mpi = |tool| scratch.exits(0, &format!("ldd \"$(command -v {tool})\"")).0.contains("libmpi");
    assert_eq!(
        ["pgbm-fit", "pgbm-predict", "pgbm-inspect"].map(loads_mpi),
        [cfg!(feature = "mpi"), false, false]
    );
}

#[test]
fn help_ends_with_an_example() {
    for tool in ["pgbm-fit", "pgbm-predict", "pgbm-inspect"] {
        let (help, _) = Scratch::new().exits(0, &format!("COLUMNS=200 {tool} --help"));
        assert!(help.rsplit_once("Example:\n").unwrap().1.contains(tool), "{help}");
    }
}

#[test]
fn a_launcher_that_cannot_connect_the_ranks_gets_no_lone_copies() {
    let scratch = Scratch::new();
    let cause = if cfg!(feature = "mpi") { "but MPI connected 1" } else { "built without MPI" };
    scratch.refuses("PMI_SIZE=2 PMI_RANK=0 pgbm-fit --train credit.csv --target Price --model model", cause);
    assert!(!scratch.path("model").exists());
}
