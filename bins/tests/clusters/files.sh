# shellcheck shell=bash
# What becomes of a user's files: their modes, links to them, inputs, drafts, and a model whose reader has left.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

test_a_private_model_stays_private_with_all_that_lies_beside_it() {
  umask 022; mkdir run other
  $FIT --n-estimators 1 --model run/model >/dev/null; [[ $(stat -c %a run/model) == 644 ]]
  echo stale >run/model.checkpoint; chmod 600 run/model
  all_private() { [[ -z $(find run other -type f -perm /077 | tee /dev/stderr) ]]; }
  for checkpoint in run/model.checkpoint other/trees; do
    rm -f out; $FIT --n-estimators 1000000 --max-leaves 4 --model run/model --checkpoint $checkpoint >out 2>err &
    shows progress out; test -e run/model.lock
    kill -USR1 $!; ends 75 $!; test -s $checkpoint; all_private
  done
  test -s run/model.set-aside
  STEP="${STEP% --overwrite} --model run/m.npz --valid-freq 1u --save-freq 1u --keep-best"
  $STEP --after 1u >/dev/null; chmod 600 run/m.npz; rm run/m.iter* run/m.npz.*
  $STEP --after 2u >/dev/null 2>err
  ls run/m.iter2.npz run/m.npz.{checkpoint,corpus,best-*} >/dev/null; all_private
}

test_a_model_is_written_and_locked_through_a_link() {
  mkdir far; ln -s far/real link; ln -s far/forecasts out
  $FIT --n-estimators 2 --model alone >/dev/null
  $FIT --n-estimators 2 --model link >/dev/null; test -L link; cmp far/real alone
  pgbm-predict --model link --input credit.csv --output out; test -L out -a -s far/forecasts
  $FIT --n-estimators 1000000 --max-leaves 4 --model far/real >lines & first=$!
  shows progress lines
  $FIT --model link 2>err & ends 2 $!; say 'another pgbm-fit' err
  kill -KILL $first; cmp far/real alone
}

test_no_file_of_a_fit_replaces_an_input() {
  FIT='pgbm-fit --target Price --variance leaves --threads 1 --n-estimators 2'
  $FIT --train credit.csv --model first >/dev/null
  for name in part0 m.lock m.set-aside m.checkpoint; do cp credit.csv $name; done
  ln credit.csv hard; ln -s credit.csv soft
  before=$(cksum credit.csv part0 m.* first)
  refused() { $FIT "$@" <credit.csv 2>err & ends 2 $!; say 'would replace the input' err; }
  for model in hard soft; do refused --train credit.csv --model $model; done
  for table in m.*; do refused --train $table --model m; done
  refused --train credit.csv --valid part0 --model part0
  refused --train 'part{rank}' --model part0
  refused --train 'part{rank}' --model new --checkpoint part0
  refused --train credit.csv --loss-command 'sh part0' --model part0
  refused --train - --model credit.csv
  refused --train credit.csv --model new --checkpoint soft
  refused --train credit.csv --model new --init-model first --checkpoint first
  [[ $(cksum credit.csv part0 m.* first) == "$before" ]]
  $FIT --train credit.csv --init-model first --model first >out; grep -q '"trees":4' out
}

test_a_killed_writer_leaves_no_draft_for_good_and_a_live_one_keeps_its_own() {
  $FIT --n-estimators 2 --model model >/dev/null; mkdir run; mkfifo rows
  pgbm-predict --model model --input credit.csv >expected
  # Returns once it has the output open, and waits for more rows.
  start() {
    pgbm-predict --model model --input - --output run/$1 <rows & exec 3>rows; cat credit.csv >&3
    until [[ $(ls -l /proc/$!/fd) == *"$PWD/run/"* ]]; do ((SECONDS < 110)); sleep 0.02; done
  }
  for signal in TERM KILL; do start $signal; kill -$signal $!; fails wait $!; exec 3>&-; done
  start slow
  pgbm-predict --model model --input credit.csv --output run/quick 3>&-
  exec 3>&-; ends 0 $!
  [[ $(ls -A run) == $'quick\nslow' ]]; cmp run/slow expected
}

test_a_trainer_saves_whatever_becomes_of_its_output() {
  FIT+=' --n-estimators 2' STEP+=' --after 2u'
  $FIT --model alone >/dev/null; $STEP --model alone.npz >/dev/null
  mkfifo pipe; exec 3<>pipe
  exec 4>pipe 3<&-
  $FIT --model model >&4 2>&1; cmp model alone
  $STEP --model model.npz >&4 2>&1; cmp model.npz alone.npz
  $FIT --model closed >&- 2>&-; cmp closed alone
  $FIT --model unlogged >/dev/full 2>err & ends 1 $!; say 'No space left.*saved' err; cmp unlogged alone
  for _ in 1 2; do echo '{"file":"alone.npz"}'; done | allreduce --tensor-field file --tensor-output 'sum{line}.npz' >&4
  tensor-cat compare sum2.npz alone.npz >/dev/null
}
