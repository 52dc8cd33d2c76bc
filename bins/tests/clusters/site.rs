//! A folder with small inputs for both trainers, in which shell scripts run.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

/// What every script starts with. A failing command ends it, and says where.
const PRELUDE: &str = r#"
set -Eeuo pipefail
trap 'echo "line $LINENO: $BASH_COMMAND" >&2; tail -n 5 *.err host*/*.err slurm-*.out >&2 2>/dev/null' ERR
export XDG_CONFIG_HOME=$PWD/config XDG_STATE_HOME=$PWD/state
unset MUSTER_SECRET MUSTER_STORE MUSTER_STUDY
SCRIPTS=$TESTDATA/../scripts
FIT='pgbm-fit --train credit.csv --target Price --variance leaves --threads 1'
STEP='nmt-step --config v1.yml --valid-freq 0 --global-batch-words 30 --disp-freq 1u --overwrite'
if [[ -n ${MUSTER_TEST_MPICH:-} ]]; then
  MPIRUN='mpirun.mpich -localhost 127.0.0.1' OTHER_MPIRUN=mpirun
  export UCX_TLS=self,sm
else
  MPIRUN=mpirun OTHER_MPIRUN='mpirun.mpich -localhost 127.0.0.1'
fi
# ends STATUS PID...
ends() { local pid status; for pid in "${@:2}"; do status=0; wait $pid || status=$?; [[ $status == $1 ]] || { echo "exit $status, not $1" >&2; return 1; }; done; }
# shows TEXT FILE
shows() { until grep -qs -- "$1" "$2"; do ((SECONDS < 110)); sleep 0.02; done; }
# say TEXT FILE...: each file has one message of a tool with that text.
say() { local file; for file in "${@:2}"; do [[ $(grep -c -- "^[a-z-]*: .*$1" $file) == 1 ]] || return; done; }
# fails COMMAND...: unlike `! COMMAND`, which never ends a script.
fails() { if "$@"; then echo "it has not failed: $*" >&2; return 1; fi; }
# ranks_of PID: the ranks that a supervisor has started.
ranks_of() { local child; for child in $(pgrep -P $1); do pgrep -P $child -x 'pgbm-fit|nmt-step' || true; done; }
"#;

/// Nodes that share no memory need the network, which other tests turn off.
#[cfg_attr(not(feature = "mpi"), expect(dead_code))]
pub const NETWORK: &str = "export UCX_TLS=self,sm,tcp\n";

/// A port that stays free: it lies below those that the kernel hands out, as it does to MPI.
#[cfg_attr(not(feature = "mpi"), expect(dead_code))]
pub fn own_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 20_000 + (std::process::id() % 400) as u16 * 20 + TAKEN.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

muster_testing::own_scratch!();

impl Scratch {
    pub fn site() -> Self {
        let scratch = Self::empty();
        scratch.exits(0, "cp $TESTDATA/credit.csv $TESTDATA/transformer/{v1.yml,pairs.*,words.yml} .");
        scratch
    }

    /// Runs a script that must succeed, under `wrapper`, and returns its output.
    #[track_caller]
    pub fn script_under(&self, wrapper: &str, script: &str) -> String {
        self.write("script", format!("{}\n{script}", PRELUDE.trim()));
        self.exits(0, &format!("exec {wrapper} bash script")).0
    }

    #[track_caller]
    pub fn script(&self, script: &str) -> String {
        self.script_under("", script)
    }

    /// As root of new namespaces, whose end ends every process in them.
    #[track_caller]
    pub fn isolated_script(&self, script: &str) -> String {
        let user = if nix::unistd::geteuid().is_root() { "" } else { "--map-root-user" };
        self.script_under(
            &format!("unshare {user} --net --mount --pid --fork --kill-child --mount-proc"),
            script,
        )
    }
}
