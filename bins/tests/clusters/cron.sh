# shellcheck shell=bash
# The nightly recipe, as cron runs it.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

test_the_cron_line_never_overlaps_itself_and_a_killed_night_blocks_none() {
  mkdir prices; sed '1s/Price/price/;200q' credit.csv >prices/new.csv; mkfifo prices/train.csv
  line=$(sed -n 's/^0 2 \* \* \* //p' $SCRIPTS/recipes/nightly.cron)
  night() { exec env -i HOME=$PWD PATH=$(dirname $(command -v pgbm-fit)):/usr/bin:/bin setsid /bin/sh -c "$line"; }
  night & first=$!
  exec 3>prices/train.csv
  (night) 2>err; test ! -s err -a ! -e prices/price.model
  kill -KILL -- -$first; ends 137 $first; flock prices/nightly.lock true
  rm prices/train.csv; cp prices/new.csv prices/train.csv
  (night); [[ $(grep -c quantiles prices/forecasts.jsonl) == 199 ]]
}
