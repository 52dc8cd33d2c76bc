//! A folder with small inputs for both trainers, in which shell scripts run.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

/// A port that stays free: it lies below those that the kernel hands out, as it does to MPI.
fn own_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 20_000 + (std::process::id() % 200) as u16 * 60 + TAKEN.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

muster_testing::own_scratch!();

impl Scratch {
    pub fn site() -> Self {
        let scratch = Self::empty();
        scratch.exits(0, "cp $TESTDATA/credit.csv $TESTDATA/transformer/{v1.yml,pairs.*,words.yml} .");
        scratch
    }

    /// Runs `commands` that must succeed after the shell file `file` of this folder, under `wrapper`.
    #[track_caller]
    pub fn script(&self, wrapper: &str, file: &str, commands: &str) {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clusters");
        self.write("script", format!("PORT={}\nsource {folder}/{file}.sh\n{commands}", own_port()));
        self.exits(0, &format!("exec {wrapper} bash script"));
    }
}

/// A wrapper that runs its command as root of new namespaces, whose end ends every process in them.
pub fn isolation() -> String {
    let user = if nix::unistd::geteuid().is_root() { "" } else { "--map-root-user" };
    format!("unshare {user} --net --mount --pid --fork --kill-child --mount-proc")
}
