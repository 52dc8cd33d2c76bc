# shellcheck shell=bash
# Usage: full_disk.sh CASE, in a mount namespace. Each case is a function, and has a store on a small tmpfs.
set -euo pipefail

mount_store() {
  mkdir store
  mount -t tmpfs -o size="$1" none store
}

fill() { cat /dev/zero >store/ballast 2>/dev/null || true; }

await() { until grep -qs "$1" "$2"; do sleep 0.05; done; }

# Empties the disk once the file $2 has the words $1, and waits for the job in the background.
free_after() {
  await "$1" "$2"
  rm store/ballast
  wait $!
}

suggest() { tpe-suggest --param x=0.0..1 --trials "$@"; }

results_are_kept() {
  mount_store 256k
  suggest 3 | trial-run -- echo 1 >result
  fill
  trial-push <result 2>gave-up &
  await 'is kept in' gave-up
  kill $!
  wait $! || echo $? >>gave-up
  rm store/ballast
  tpe-suggest --follow | trial-run -- sh -c '[ {trial} = 3 ] || cat /dev/zero > store/ballast; echo {trial}' |
    trial-push 2>waited >/dev/null &
  free_after 'is kept in' waited
  tpe-study trials
}

starts_wait() {
  mount_store 1m
  fill
  suggest 1 >line 2>log &
  free_after 'Trying again' log
  rm log
  fill
  trial-run -- echo 1 <line >result 2>log &
  free_after 'Trying again' log
  trial-push <result
}

a_command_runs_again() {
  mount_store 1m
  local trial='[ -e filled ] || cat /dev/zero > store/ballast 2>/dev/null; touch filled; echo x > {dir}/model && echo 1'
  suggest 1 --follow | trial-run -- sh -c "$trial" 2>log | trial-push &
  free_after 'Trying again' log
}

gc_makes_room() {
  mount_store 1m
  suggest 3 --follow | trial-run -- sh -c 'seq 9999 > {dir}/model; echo {x}' | trial-push >pushed
  fill
  tpe-study gc
  tpe-study gc --keep-best 1
}

"$1"
