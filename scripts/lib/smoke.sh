#!/usr/bin/env bash
# The README's lines, in a real shell, on testdata/. scripts/test runs this with the tools on the PATH.
set -euo pipefail
testdata=$(cd "$(dirname "$0")/../../testdata" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset MUSTER_STORE MUSTER_STUDY
export MUSTER_HOST_LOCK=$work/host.lock
launcher=()
[[ ${HAS_MPI:-false} == false ]] || launcher=(mpirun -n 2)

passed=0
# expect WHAT EXPECTED FOUND
expect() {
  [[ $3 == "$2" ]] || { echo "smoke test failed: $1: expected '$2', found '$3'" >&2; exit 1; }
  passed=$((passed + 1))
}

head -n 1001 "$testdata/credit.csv" >train.csv
{ head -n 1 "$testdata/credit.csv"; tail -n 200 "$testdata/credit.csv"; } >valid.csv

node() {
  tpe-suggest --param lr=0.05..0.5:log --param leaves=4..32 --minimize crps --trials 6 --follow |
    trial-run -- "${launcher[@]}" pgbm-fit --train train.csv --valid valid.csv --target Price --n-estimators 10 \
      --learning-rate '{lr}' --max-leaves '{leaves}' --model '{dir}/model' |
    latency-bench --runs 2 -- pgbm-predict --model '{dir}/model' --input valid.csv |
    trial-push
}
node >a.jsonl &
node >b.jsonl
wait $!
expect "two nodes share the budget" 6 "$(cat a.jsonl b.jsonl | grep -c '"crps":.*"latency_ms":')"
again=$(node 2>/dev/null)
expect "the same line again runs nothing" "" "$again"
expect "trials.csv has a row per trial" 7 "$(tpe-study trials --csv | wc -l)"

best=$(tpe-study best)
model=$(sed -E 's/.*"dir":"([^"]*)".*/\1/' <<<"$best")/model
expect "the best model forecasts each row" 200 "$(pgbm-predict --model "$model" --input valid.csv --quantiles 0.05,0.95 | grep -c quantiles)"

trial-run -- pgbm-fit --train train.csv --valid valid.csv --target Price --n-estimators 10 \
  --learning-rate '{lr}' --max-leaves '{leaves}' --model again.model <<<"$best" >/dev/null
bytes=$(cksum <"$model")
expect "one rank rebuilds the best model's bytes" "$bytes" "$(cksum <again.model)"

status=0
tpe-suggest --param lr=0.05..0.5:log --minimize crps --trials 6 2>/dev/null || status=$?
expect "another space is refused" 2 "$status"

echo "smoke: $passed passed, 0 failed"
