//! The tools as strangers meet them: started by hand, across hosts, under Slurm and cron, installed, and in the manual.
//!
//! `ci/mpich` runs this suite again on MPICH, with `MUSTER_TEST_MPICH` set.

#[cfg(feature = "mpi")]
mod by_hand;
mod files;
mod installing;
#[cfg(feature = "mpi")]
mod launchers;
mod limits;
#[cfg(feature = "mpi")]
mod manual;
mod namespace_disks;
#[cfg(feature = "mpi")]
mod namespace_hosts;
mod recipes;
mod site;
