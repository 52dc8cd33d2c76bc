# shellcheck shell=bash
# Reports its argument at every step. With a large one it then hangs, so it ends only by being pruned.
for step in 1 2 3; do echo "{\"step\": $step, \"score\": $1}"; done
if [ "$1" -ge 100 ] || [ "$1" -le -100 ]; then sleep 600; fi
echo "{\"step\": 9, \"score\": $1}"
