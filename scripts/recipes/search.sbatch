#!/usr/bin/env bash
# Runs a search as an array of nodes. Before its time limit a node hands its trial back, and requeues.
#
#   sbatch --array 1-16 search.sbatch study.json --store /shared/muster -- ./train --lr {lr} --checkpoint {dir}
#
# The arguments are tpe-node's.
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

tpe-node --grace 100 --linger 60 "$@" &
node=$!
trap 'kill -USR1 "$node"' USR1
while status=0; wait "$node" || status=$?; ((status > 128)) && kill -0 "$node" 2>/dev/null; do :; done

if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < 100)); then
  # One task of an array has the array's own id, which would name them all.
  scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
