#!/usr/bin/env bash
# Trains on any number of nodes, for any length of time. Before the time limit the trainer saves, and the job requeues.
#
#   sbatch --nodes 8 --cpus-per-task 32 train.sbatch pgbm-fit --train train.csv --target price --model price.model
#   sbatch --nodes 8 --cpus-per-task 32 train.sbatch nmt-step --config train.yml --model run/model.safetensors
#
# The notice must be longer than one tree or update and a save.
#SBATCH --ntasks-per-node=1
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

trainer=$(command -v "${1:-}") || { echo "usage: sbatch train.sbatch pgbm-fit|nmt-step FLAGS..." >&2; exit 2; }
# Only Open MPI's library has this number.
if [[ $(ldd "$trainer") == *libmpi.so.40* ]]; then plugin=pmix; else plugin=pmi2; fi
srun --mpi="${SLURM_MPI_TYPE:-$plugin}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit "$@" </dev/null &
step=$! is_late=false
trap 'is_late=true; kill -USR1 "$step"' USR1
while status=0; wait "$step" || status=$?; ((status > 128)) && kill -0 "$step" 2>/dev/null; do :; done

# Ranks that were still reading have nothing to save, and srun kills the rest when the first of them ends.
if { ((status == 75)) || { $is_late && ((status > 128)); }; } && ((${SLURM_RESTART_COUNT:-0} < 100)); then
  # One task of an array has the array's own id, which would name them all.
  scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
