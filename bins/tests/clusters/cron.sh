# shellcheck shell=bash
# The nightly recipe, as cron runs it.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

line=$(sed -n 's/^0 2 \* \* \* //p' $SCRIPTS/recipes/nightly.cron)
# night [FLAGS] runs the crontab line in the environment that cron gives it.
night() { exec env -i HOME=$PWD PATH=$(dirname $(command -v pgbm-fit)):$SCRIPTS:/usr/bin:/bin setsid /bin/sh -c "$line $*"; }
# export_rows COUNT writes the three tables, with so many rows to train on.
export_rows() {
  mkdir -p prices; sed 1s/Price/price/ credit.csv >all.csv
  head -n $(($1 + 1)) all.csv >prices/train.csv
  sed -n '1p;3001,3800p' all.csv >prices/recent.csv; sed -n '1p;4001,4200p' all.csv >prices/new.csv
}

test_five_nights_leave_a_sound_model_and_mail_only_the_bad_ones() {
  export_rows 600
  (night) &>mail; test ! -s mail; [[ $(grep -c quantiles prices/forecasts.jsonl) == 200 ]]
  cp prices/price.model first

  export_rows 39; rm prices/forecasts.jsonl
  night &>mail & ends 4 $!
  say 'recent.csv: the new model is worse than the old on 800 rows' mail; (($(wc -l <mail) <= 5))
  cmp first prices/price.model; test -s prices/forecasts.jsonl

  export_rows 700; sed -i 1s/Amount/Loan/ prices/{train,recent,new}.csv; rm prices/forecasts.jsonl
  night &>mail & ends 2 $!
  say 'new.csv: there is no column "Amount"' mail; (($(wc -l <mail) == 2))
  cmp first prices/price.model; test ! -e prices/forecasts.jsonl

  # The fit waits for its table, while the next night comes, and is then killed.
  export_rows 700; rm prices/train.csv; mkfifo prices/train.csv
  night & killed=$!
  exec 3>prices/train.csv
  night &>mail & ends 75 $!
  say 'still going' mail
  kill -KILL -- -$killed; ends 137 $killed; flock prices/price.model.log true; flock prices/price.model.new.lock true
  cmp first prices/price.model; rm prices/train.csv

  export_rows 800
  (night) &>mail; test ! -s mail; [[ $(grep -c quantiles prices/forecasts.jsonl) == 200 ]]
  fails cmp -s first prices/price.model; cmp first prices/price.model.old/*.model
  # The same night again changes nothing.
  (night); cmp first prices/price.model.old/*.model
}

test_a_released_model_is_replaced_and_only_the_last_few_are_kept() {
  export_rows 1000; line=${line/--target price/--target Price}; sed -i 1s/price/Price/ prices/*.csv
  cp $TESTDATA/credit-v2.model prices/price.model; chmod 640 prices/price.model
  for trees in 20 21 22 23; do
    cp prices/price.model before-$trees
    (night --n-estimators $trees --keep-models 2 --csv --keep Age) &>mail; test ! -s mail
  done
  cat prices/price.model.old/*.model | cmp - <(cat before-22 before-23)
  [[ $(stat -c %a prices/price.model) == 640 && $(head -c 9 prices/forecasts.jsonl) == Age,mean, ]]
}

test_real_drift_stops_the_nights_until_it_is_accepted() {
  export_rows 1000; line+=' --n-estimators 30'
  (night); cp prices/price.model first; cp prices/forecasts.jsonl forecasts
  for table in prices/*.csv; do awk -F, -v OFS=, 'NR > 1 { $13 *= 100 } 1' $table >cents; mv cents $table; done
  night &>mail & ends 4 $!
  say 'column "Amount" has drifted: .* far above' mail; say accept-drift mail
  cmp first prices/price.model; cmp forecasts prices/forecasts.jsonl
  (night --accept-drift); fails cmp -s first prices/price.model
  (night) &>mail; test ! -s mail
}

test_a_night_that_trains_on_the_recent_rows_replaces_nothing() {
  export_rows 1000; line+=' --n-estimators 30'
  (night); cp prices/price.model first
  export_rows 4000
  night &>mail & ends 4 $!
  say 'recent.csv: the new model was trained on 800 of its 800 rows' mail; cmp first prices/price.model
  (night --accept-overlap); fails cmp -s first prices/price.model
}

test_a_model_of_series_has_its_nights_too() {
  awk -v items=3 -v days=150 -v history=all.csv -v future=plan.csv -v truth=/dev/null -f $SCRIPTS/lib/toy-sales.awk
  awk -F, 'NR == 1 || $1 < "2024-05"' all.csv >train.csv
  series_night() {
    pgbm-nightly --model live --train train.csv --recent all.csv --input all.csv --future plan.csv --total --output out \
      --target sold --time date --series store,item --known promo --horizon 28 "$@"
  }
  series_night &>mail; series_night --seed 1 &>>mail; test ! -s mail
  [[ $(grep -c '"series":{},' out) == 28 ]]; ls live.old/*.model
}
