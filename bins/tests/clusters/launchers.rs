//! Ranks under `mpirun`, and launchers that would go wrong.

use crate::site::Scratch;

#[test]
fn both_trainers_and_allreduce_give_what_one_process_does() {
    Scratch::site().script(
        r#"FIT+=' --n-estimators 4'
        $FIT --model alone >/dev/null
        for ranks in 2 5; do $MPIRUN -n $ranks $FIT --model model >/dev/null; cmp model alone; done
        $STEP --after 3u --model alone.safetensors >/dev/null
        $MPIRUN -n 2 $STEP --after 3u --model model.safetensors >/dev/null
        tensor-cat compare alone.safetensors model.safetensors --atol 1e-4 >/dev/null
        (echo x; seq 300000) >long.csv; (echo x; seq 2 2 600000) >twice.csv
        for name in long twice; do tensor-cat convert $name.csv $name.npy --dtype f32; done
        $MPIRUN -n 2 allreduce --input long.npy --output sum.npy; cmp sum.npy twice.npy"#,
    );
}

#[test]
fn the_other_mpis_launcher_is_caught() {
    Scratch::site().script(
        "$OTHER_MPIRUN -n 2 $FIT --model model 2>err & ends 2 $!
        say 'but MPI connected 1; use the mpirun of' err; test ! -e model",
    );
}

#[test]
fn ranks_that_were_started_differently_are_refused() {
    Scratch::site().script(
        "FIT+=' --model model'
        $MPIRUN -n 1 $FIT : -n 1 $FIT --max-leaves 8 2>err & ends 2 $!
        say 'max-leaves is 8 on rank 1, but 32 on rank 0' err
        $MPIRUN -n 1 $FIT : -n 1 allreduce 2>err & ends 2 $!
        say 'rank 1 runs allreduce' err
        $MPIRUN -n 2 $FIT -p 2 2>err & ends 2 $!
        say 'a launcher has started 2 already' err",
    );
}

#[test]
fn ranks_bound_to_fewer_cores_than_threads_are_told_so() {
    let notes = Scratch::site().script(
        r#"core=$(taskset -cp $$ | grep -o '[0-9]*$')
        for threads in 1 2; do
          $MPIRUN -n 2 taskset -c $core ${FIT% *} $threads --n-estimators 1 --model model 2>&1 | grep -c 'bound to 1 core' || true
        done"#,
    );
    // On a machine of one core, no other binding would be better.
    let has_choice = std::thread::available_parallelism().unwrap().get() > 1;
    assert_eq!(notes, if has_choice { "0\n1\n" } else { "0\n0\n" });
}
