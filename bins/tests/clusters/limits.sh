# shellcheck shell=bash
# Input past a stated limit is refused in little memory, and damage is noticed.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

refused() { (ulimit -d 1500000; exec "${@:2}") >out 2>err <&0 & ends 2 $!; say "$1" err; test ! -s out; }
FIT='pgbm-fit --threads 1 --target y --model model --train'

test_input_past_a_limit_is_refused_under_a_memory_cap() {
  npy() { printf '\x93NUMPY\x01\x00\x76\x00%-118s' "{'descr': '<f4', 'fortran_order': False, 'shape': ($1), }"; }
  printf '1,2\n%.0s' {1..4000} >rows; for _ in {1..10}; do cat rows rows >twice; mv twice rows; done; gzip rows
  { echo x,y | gzip; for _ in {1..1000}; do echo rows.gz; done | xargs cat; } >bomb.csv.gz
  refused '500 times its size' $FIT bomb.csv.gz
  npy '0, 2000000' >wide.npy; refused 'limit is 1048576' $FIT wide.npy
  printf '\xff\xff\xff\x05\0\0\0\0{' >long.safetensors; refused 'limit of 16 MB' tensor-cat list long.safetensors
  tr '\0' x </dev/zero | head -c 20M >line || true
  head -c 2M line >header; refused 'limit of 1 MiB' $FIT header
  refused 'limit of 16 MiB' $FIT line
  refused 'limit of 16 MiB' trial-push <line
  refused 'limit of 16 MiB' tpe-study init --config <(yes)
  refused 'binary data' tpe-study init --config /dev/zero
  ln -s /dev/zero endless.spm; refused 'limit of 256 MiB' nmt-vocab --vocab endless.spm --encode </dev/null
  printf '[%.0s' {1..100000} >deep
  (printf '{"space": {"x": '; cat deep) >deep.json; refused 'deep.json' tpe-study init --config deep.json
  refused 'recursion limit' trial-push <deep.json
  (printf 'seed: '; cat deep) >deep.yml; refused 'deep.yml' nmt-step --config deep.yml
  refused '64' $FIT credit.csv --loss "$(printf '(%.0s' {1..1000})pred"
  printf '{"space": {%s"x": {"type": "int", "low": 0, "high": 1}}}' "$(printf '"p%d": {"type": "int", "low": 0, "high": 1},' {1..5000})" >many.json
  refused '5000\|5,000' tpe-study init --config many.json
}
