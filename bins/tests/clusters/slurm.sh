# shellcheck shell=bash
# shellcheck disable=SC2016 # Jobs expand their own variables.
# The recipes, under a real Slurm.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

# shellcheck source=scripts/lib/slurm.sh
source $SCRIPTS/lib/slurm.sh
submit() { sbatch --parsable "$@"; }
# As the time limit would.
warn() { scancel --batch --signal USR1 "$@"; }
completes() {
  while [[ -n $(squeue --noheader --jobs $1) ]]; do sleep 0.2; done
  scontrol --oneliner show job "$1" >state
  grep -q JobState=COMPLETED state; fails grep -v JobState=COMPLETED state
}

test_both_trainers_save_requeue_and_end_as_if_undisturbed() {
  start_slurm
  FIT+=' --max-leaves 4 --max-bin 16' STEP+=' --disp-freq 10u'
  # Each runs until it is warned. The wrapper gives the second start an end.
  for tool in pgbm-fit nmt-step; do
    printf '#!/bin/bash\nexec %s "$@" $(cat %s.end)\n' $tool $tool >endless-$tool; chmod +x endless-$tool
  done
  export SLURM_MPI_TYPE=pmix
  [[ -z ${MUSTER_TEST_MPICH:-} ]] || SLURM_MPI_TYPE=pmi2
  echo --n-estimators 1000000 >pgbm-fit.end; echo --after 0e >nmt-step.end
  fit=$(submit --ntasks-per-node 2 $SCRIPTS/recipes/train.sbatch ./endless-$FIT --model model)
  shows progress slurm-$fit.out; scontrol update PartitionName=all State=DOWN; warn $fit; shows '"stopped"' slurm-$fit.out
  echo --n-estimators $(($(grep -oP '"stopped","trees":\K\d+' slurm-$fit.out) + 5)) >pgbm-fit.end
  scontrol update PartitionName=all State=UP
  step=$(submit --ntasks-per-node 2 $SCRIPTS/recipes/train.sbatch ./endless-$STEP --model model.safetensors)
  shows '"event":"update' slurm-$step.out; scontrol update PartitionName=all State=DOWN; warn $step; shows '"stopped"' slurm-$step.out
  echo --after $(($(grep -oP '"stopped","update":\K\d+' slurm-$step.out) + 5))u >nmt-step.end
  scontrol update PartitionName=all State=UP
  for job in $fit $step; do shows resumed slurm-$job.out; completes $job; done
  ./endless-$FIT --model alone >/dev/null; cmp model alone
  unset SLURM_MPI_TYPE
  completes $(submit --ntasks-per-node 2 $SCRIPTS/recipes/train.sbatch $STEP $(cat nmt-step.end) --model calm.safetensors)
  cmp calm.safetensors model.safetensors
}

test_an_array_runs_its_budget_and_srun_is_explained_or_starts_the_nodes() {
  start_slurm
  echo '{"space": {"x": {"type": "int", "low": 1, "high": 6}}, "optimizer": {"params": {"max_trials": 6}}}' >study.json
  job=$(submit --array 1-2 $SCRIPTS/recipes/search.sbatch study.json -- sh -c 'echo >>began.$SLURM_ARRAY_TASK_ID; until [ -e go ]; do sleep 0.05; done; echo {x}')
  # The last task has the id of the whole array.
  shows '' began.1; shows '' began.2; warn ${job}_2
  until scontrol show job ${job}_2 | grep Restarts=1 >/dev/null; do ((SECONDS < 110)); sleep 0.1; done
  touch go
  srun --mpi=none -n 2 $FIT --model model 2>err & ends 2 $!; say 'srun.* --mpi=pmi' err
  export UCX_TLS=self,sm,tcp UCX_NET_DEVICES=lo
  srun --mpi=none -n 2 sh -c "$FIT --n-estimators 2 --model model -n 2 -nr \$SLURM_PROCID" | grep '"ranks":2'
  completes $job; grep -q 'ArrayTaskId=1 .*Restarts=0' state
  tpe-study trials | grep '"state":"complete"' | grep -o '"loss":[0-9]*' | cut -d: -f2 | sort -n | cmp - <(seq 6)
}
