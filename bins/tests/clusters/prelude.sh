# shellcheck shell=bash
# shellcheck disable=SC2034 # The files that source this one use its variables.
# What every script starts with. A failing command ends it, and says where.
set -Eeuo pipefail
trap 'echo "${BASH_SOURCE##*/}:$LINENO: $BASH_COMMAND" >&2; tail -n 5 *.err host*/*.err slurm-*.out >&2 2>/dev/null' ERR
export XDG_CONFIG_HOME=$PWD/config XDG_STATE_HOME=$PWD/state
unset MUSTER_SECRET MUSTER_STORE MUSTER_STUDY
SCRIPTS=$TESTDATA/../scripts
FIT='pgbm-fit --train credit.csv --target Price --variance leaves --threads 1'
STEP='nmt-step --config v1.yml --valid-freq 0 --global-batch-words 30 --disp-freq 1u --overwrite'
# Nodes that share no memory need the network, which other tests turn off.
OVER_TCP=self,sm,tcp
if [[ -n ${MUSTER_TEST_MPICH:-} ]]; then
  MPIRUN='mpirun.mpich -localhost 127.0.0.1' OTHER_MPIRUN=mpirun
  export UCX_TLS=self,sm
else
  MPIRUN=mpirun OTHER_MPIRUN='mpirun.mpich -localhost 127.0.0.1'
fi
# ends STATUS PID...
ends() { local pid status; for pid in "${@:2}"; do status=0; wait $pid || status=$?; [[ $status == "$1" ]] || { echo "exit $status, not $1" >&2; return 1; }; done; }
# shows TEXT FILE
shows() { until grep -qs -- "$1" "$2"; do ((SECONDS < 110)); sleep 0.02; done; }
# say TEXT FILE...: each file has one message of a tool with that text.
say() { local file; for file in "${@:2}"; do [[ $(grep -c -- "^[a-z-]*: .*$1" $file) == 1 ]] || { cat $file >&2; return 1; }; done; }
# fails COMMAND...: unlike `! COMMAND`, which never ends a script.
fails() { if "$@"; then echo "it has not failed: $*" >&2; return 1; fi; }
# ranks_of PID: the ranks that a supervisor has started.
ranks_of() { local child; for child in $(pgrep -P $1); do pgrep -P $child -x 'pgbm-fit' || pgrep -P $child -x nmt-step || ranks_of $child; done; }
