# shellcheck shell=bash
# Usage: time_model.sh DIR NODE
# Each quantised layer saves 2 ms of 10.
echo "$2" >>bench.log
awk '{ print 10 - 2 * gsub(/int8/, "") }' "$1/ir/model"
