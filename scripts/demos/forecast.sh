# shellcheck shell=bash
# Forecasts four weeks of generated sales, with planned promotions, and their sums.
# shellcheck disable=SC2154 # scripts/demo sets root, work and launcher.

awk -v items=24 -v days=730 -v history=sales.csv -v future=plan.csv -v truth=later.csv -f "$root/scripts/lib/toy-sales.awk"
echo "Two years of generated daily sales, of 24 items in two stores:"
head -n 3 sales.csv
echo
"${launcher[@]}" pgbm-fit --train sales.csv --target sold --time date --series store,item --known promo --horizon 28 --model sales.model >fit.jsonl

forecast=(pgbm-forecast --model sales.model --history sales.csv --future plan.csv --quantiles '0.1,0.9' --csv)
"${forecast[@]}" --sum-by store --sum-by brand --cumulative --output sums.csv --report report.html
echo
echo "The next 28 days in all, with 80% intervals:"
LC_ALL=C awk -F, 'FILENAME == "later.csv" { came[$2] += $6; came[$4] += $6; next }
  $2 == "" && $5 == 28 { printf "  %-7s %5.0f, from %5d to %5d; %5d were sold\n", $1 $3, $6, $8, $9, came[$1 $3] }' later.csv sums.csv
"${forecast[@]}" --total --cumulative --explain | tail -n 1 | LC_ALL=C awk -F, '{ printf "Of %.0f in all, promotions add %.0f to those of a usual month.\n", $5, $NF }'
echo "Fan charts and the backtest are in $work/report.html"
