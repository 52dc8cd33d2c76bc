# shellcheck shell=bash
# A full disk never damages the file that was there, and drafts do not fill one.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

test_every_writer_leaves_the_previous_file_and_nothing_else() {
  mkdir disk; mount -t tmpfs -o size=1m none disk
  $FIT --n-estimators 3 --model disk/model >/dev/null
  $STEP --after 1u --model disk/model.safetensors >/dev/null
  for file in out.jsonl out.txt out.npz out.html out.spm; do echo old >disk/$file; done
  cat /dev/zero >disk/ballast 2>/dev/null || true
  listing() { find disk -type f -size +0 | sort | xargs cksum; }
  before=$(listing)
  full() { "$@" >/dev/null 2>err & ends 1 $!; say 'No space left' err; [[ $(listing) == "$before" ]]; }
  full $FIT --n-estimators 5 --model disk/model
  full $STEP --after 2u --model disk/model.safetensors
  full pgbm-predict --model disk/model --input credit.csv --output disk/out.jsonl
  full pgbm-inspect --model disk/model --input credit.csv --report disk/out.html
  full nmt-translate --model disk/model.safetensors --vocabs words.yml words.yml --input pairs.src --output disk/out.txt
  full nmt-vocab --size 150 --out disk/out.spm $TESTDATA/vocabulary/train.txt
  full tensor-cat convert disk/model.safetensors disk/out.npz
  rm disk/ballast
  $STEP --after 2u --model disk/model.safetensors | grep resumed
}

# Without /proc a draft needs a name, as it does on NFS.
test_named_drafts_are_private_and_go_only_once_their_writer_has() {
  $FIT --n-estimators 2 --model model >/dev/null; mkdir run; mkfifo rows
  umask 022; echo old >run/out; chmod 600 run/out; mount -t tmpfs none /proc
  start() {
    pgbm-predict --model model --input - --output run/out <rows & exec 3>rows; cat credit.csv >&3
    until compgen -G "run/.draft-*-$!-*" >/dev/null; do ((SECONDS < 110)); sleep 0.02; done
  }
  for _ in 1 2; do start; kill -KILL $!; ends 137 $!; exec 3>&-; done
  start; [[ $(stat -c %a run/.draft-*) == 600 ]]
  pgbm-predict --model model --input credit.csv --output run/other 3>&-
  unshare --pid --fork pgbm-predict --model model --input credit.csv --output run/other 3>&-
  exec 3>&-; ends 0 $!
  [[ $(ls -A run) == $'other\nout' ]]; cmp run/{other,out}
}
