# shellcheck shell=bash
# What `muster doctor` says of a node.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

# finds CHECK STATE [WORDS OF ITS CURE]
finds() { grep -q "^{\"check\":\"$1\",\"state\":\"$2\".*${3:+\"cure\":.*$3}" out || { cat out >&2; return 1; }; }

test_a_sound_node_passes_and_nothing_is_left_behind() {
  before=$(ls -A)
  found=$(muster doctor --store new/store)
  [[ $(ls -A) == "$before" ]]; echo "$found" >out
  for check in mpi mpirun processes store clock; do finds $check ok; done
  finds secret absent muster/secret
  for check in space cuda onnxruntime vectors; do finds $check '[a-z]*'; done
}

test_the_other_mpis_launcher_and_other_faults_have_their_cures() {
  mkdir -p config/muster other; echo walnut >config/muster/secret; chmod 644 config/muster/secret
  printf '#!/bin/sh\nexec %s "$@"\n' "$(command -v mpirun.mpich) -localhost 127.0.0.1" >other/mpirun; chmod +x other/mpirun
  PATH=$PWD/other:$PATH ORT_DYLIB_PATH=$PWD/other muster doctor --store credit.csv >out 2>err & ends 4 $!
  finds mpirun broken 'use the mpirun of'; finds secret broken chmod; finds store broken folder; finds onnxruntime broken ORT_DYLIB_PATH
  say 'broken: mpirun, store, secret, onnxruntime' err; fails grep -q walnut out
  chmod 600 config/muster/secret
  muster doctor --only secret >out; finds secret ok
}

test_a_clock_that_faketime_has_moved_is_named() {
  NO_FAKE_STAT=1 faketime -f +1h muster doctor --only store >out
  finds store ok; finds clock poor NTP
}
