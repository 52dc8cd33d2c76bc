# shellcheck shell=bash
# Usage: quantise.sh DIR LAYER...
# Quantising the fourth layer costs 5% of the accuracy, and each other one 0.1%.
dir=$1
shift
echo "$*" >>trials.log
mkdir -p "$dir/ir"
echo "$*" >"$dir/ir/model"
awk -v layers="$*" 'BEGIN { n = gsub(/int8/, "&", layers); printf "{\"accuracy\": %f}", 1 - n / 1000 - (layers ~ /int8$/) / 20 }'
