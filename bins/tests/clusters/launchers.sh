# shellcheck shell=bash
# Ranks under `mpirun`, and launchers that would go wrong.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

test_both_trainers_and_allreduce_give_what_one_process_does() {
  FIT+=' --n-estimators 4'
  $FIT --model alone >/dev/null
  for ranks in 2 5; do $MPIRUN -n $ranks $FIT --model model >/dev/null; cmp model alone; done
  $STEP --after 3u --model alone.safetensors >/dev/null
  $MPIRUN -n 2 $STEP --after 3u --model model.safetensors >/dev/null
  tensor-cat compare alone.safetensors model.safetensors --atol 1e-4 >/dev/null
  (echo x; seq 300000) >long.csv; (echo x; seq 2 2 600000) >twice.csv
  for name in long twice; do tensor-cat convert $name.csv $name.npy --dtype f32; done
  $MPIRUN -n 2 allreduce --input long.npy --output sum.npy; cmp sum.npy twice.npy
}

test_the_other_mpis_launcher_is_caught() {
  $OTHER_MPIRUN -n 2 $FIT --model model 2>err & ends 2 $!
  say 'but MPI connected 1; use the mpirun of' err; test ! -e model
}

test_ranks_that_were_started_differently_are_refused() {
  FIT+=' --model model'
  $MPIRUN -n 1 $FIT : -n 1 $FIT --max-leaves 8 2>err & ends 2 $!
  say 'max-leaves is 8 on rank 1, but not given on rank 0' err
  $MPIRUN -n 1 $FIT : -n 1 allreduce 2>err & ends 2 $!
  say 'rank 1 runs allreduce' err
  $MPIRUN -n 2 $FIT -p 2 2>err & ends 2 $!
  say 'a launcher has started 2 already' err
}

test_ranks_bound_to_fewer_cores_than_threads_are_told_so() {
  core=$(taskset -cp $$ | grep -o '[0-9]*$')
  for threads in 1 2; do
    $MPIRUN -n 2 taskset -c $core ${FIT% *} $threads --n-estimators 1 --model model >/dev/null 2>err
    grep -c 'bound to 1 core' err || true
  done >counts
  # On a machine of one core, no other binding would be better.
  [[ $(xargs <counts) == "0 $(($(nproc) > 1))" ]]
}

# Were a waiting rank to spin or to yield, each of some 20,000 exchanges would cost several time slices.
test_ranks_that_share_one_core_with_a_busy_program_finish() {
  head -n 301 credit.csv >small.csv; FIT="${FIT/credit/small} --max-bin 8 --min-data-in-leaf 2 --n-estimators 400"
  $FIT --model alone >/dev/null
  pin="taskset -c $(taskset -cp $$ | grep -o '[0-9]*$')"
  $pin sh -c "while kill -0 $$; do :; done" &>/dev/null &
  $pin $FIT -p 3 --model by-hand >/dev/null; cmp by-hand alone
  $MPIRUN -n 5 $pin $FIT --model launched >/dev/null; cmp launched alone
}

test_copies_of_a_table_that_differ_in_one_cell_are_refused() {
  { echo x,Price; seq 100000 299999 | sed 's/.*/&,1&/'; } >a.csv; cp a.csv same.csv
  FIT="${FIT/--train credit.csv/} --n-estimators 1 --max-leaves 2 --model model"
  # Two ranks divide one copy, and one has the other to itself.
  on_copies() { exec $MPIRUN -n 2 $FIT --train a.csv --valid a.csv : -n 1 $FIT --train $1 --valid $2 >/dev/null 2>err; }
  (on_copies same.csv same.csv); rm model
  sed '123456s/,1/,2/' a.csv >b.csv; touch -r a.csv b.csv
  on_copies b.csv a.csv & ends 2 $!; say "rank 2's has other bytes" err
  sed '$s/9$/8/' a.csv >b.csv
  on_copies a.csv b.csv & ends 2 $!; say "rank 2's has other bytes" err
  test ! -e model
}
