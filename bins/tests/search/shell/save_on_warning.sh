# shellcheck shell=bash
# Takes two seconds to save on SIGUSR1, and has its score at once if it finds what was saved.
if [ -e saved ]; then exec echo 1; fi
trap 'sleep 2; echo > saved; exit 75' USR1
echo >started
sleep 600 &
wait
