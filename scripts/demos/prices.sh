# shellcheck shell=bash
# Tunes a probabilistic model of prices on testdata/credit.csv: two search nodes, each trial a 2-rank pgbm-fit.
# shellcheck disable=SC2154 # scripts/demo sets root, work and launcher.

export MUSTER_STORE=$work/store MUSTER_STUDY=prices
trials=40

# The search sees the first two parts, and only the winner sees the third.
awk 'NR == 1 { print >"train.csv"; print >"valid.csv"; print >"test.csv"; next }
     { print >(NR % 5 == 0 ? "test.csv" : NR % 5 == 1 ? "valid.csv" : "train.csv") }' "$root/testdata/credit.csv"

cat >study.json <<EOF
{
  "space": {
    "rate":        {"type": "float", "low": 0.02, "high": 0.4, "log": true},
    "leaves":      {"type": "int", "low": 4, "high": 64, "log": true},
    "min_rows":    {"type": "int", "low": 2, "high": 100, "log": true},
    "features":    {"type": "float", "low": 0.4, "high": 1, "step": 0.1}
  },
  "objective": {"minimize": "crps"},
  "constraints": {"latency_ms": {"max": 100}},
  "optimizer": {"name": "Tpe", "params": {"max_trials": $trials, "seed": 1}}
}
EOF

node() {
  tpe-suggest --config study.json --follow --node "$1" |
    trial-run -- "${launcher[@]}" pgbm-fit --train train.csv --valid valid.csv --target Price --model '{dir}/model' \
      --n-estimators 400 --early-stopping-rounds 20 --threads 1 --learning-rate '{rate}' --max-leaves '{leaves}' \
      --min-data-in-leaf '{min_rows}' --feature-fraction '{features}' |
    latency-bench --runs 3 -- pgbm-predict --model '{dir}/model' --input valid.csv |
    trial-push
}

show_progress() {
  local line count=0
  while read -r line; do
    count=$((count + 1))
    if [[ $line == *'"error":'* ]]; then
      printf '%2d/%d  %s  failed: %s\n' "$count" "$trials" "$(field node "$line")" "$(field error "$line")"
    else
      LC_ALL=C printf '%2d/%d  %s  CRPS %5.1f  coverage %.2f  latency %4.1f ms\n' "$count" "$trials" "$(field node "$line")" \
        "$(field crps "$line")" "$(field coverage "$line")" "$(field latency_ms "$line")"
    fi
  done
}

SECONDS=0
echo "Searching $trials settings of ${launcher[*]:+${launcher[*]} }pgbm-fit on two nodes"
{
  node node-a &
  node node-b
  wait $!
} | show_progress

best=$(tpe-study best)
model=$(field dir "$best")/model
score=$(pgbm-inspect --model "$model" --input test.csv)
echo
echo "Best after $SECONDS s: trial $(field trial "$best"), $(field params "$best" | sed -E 's/(\.[0-9]{4})[0-9]+/\1/g')"
echo "Its forecasts of three held-out prices, with 90% intervals:"
pgbm-predict --model "$model" --input test.csv --quantiles 0.05,0.95 --keep Price --csv --output forecasts.csv
LC_ALL=C awk -F, 'NR >= 2 && NR <= 4 { printf "  %5.0f, from %4.0f to %4.0f; the price was %d\n", $2, $4, $5, $1 }' forecasts.csv
LC_ALL=C printf 'On all %d held-out rows: CRPS %.1f, and 90%% intervals with coverage %.2f\n' \
  "$(field rows "$score")" "$(field crps "$score")" "$(field coverage "$score")"
