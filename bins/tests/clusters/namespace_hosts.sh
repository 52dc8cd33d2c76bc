# shellcheck shell=bash
# Hosts with their own addresses and folders, between which links are cut.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

# shellcheck source=scripts/lib/hosts.sh
source $SCRIPTS/lib/hosts.sh
export UCX_TLS=$OVER_TCP MUSTER_SECRET=walnut MUSTER_LINK_TIMEOUT=5

# on_hosts COUNT
on_hosts() {
  hosts=$1
  make_hosts $hosts
  for host in host?; do cp credit.csv v1.yml pairs.* words.yml $host; done
}

# start COMMAND...: on every host.
start() {
  rm -f host0/out
  for k in $(seq 0 $((hosts - 1))); do on $k "$@" --nodes $hosts --nr $k --MASTER_ADDR 10.77.0.1 >host$k/out 2>host$k/job.err & pids[k]=$!; done
}

# disturbed PROGRESS COMMAND...: cuts a link, kills a rank, and lets the third run finish.
disturbed() {
  local progress=$1
  shift
  # Rank 0 is held, so that no run ends too early.
  hold() { shows "$progress" host0/out; kill -STOP $(ranks_of ${pids[0]}); }
  start "$@"; hold
  link 1 down; ends 1 ${pids[@]}; say 'has lost node' host?/job.err; link 1 up
  start "$@"; hold
  kill -KILL $(ranks_of ${pids[1]}); ends 1 ${pids[@]}; say 'a rank on node 1 has died' host?/job.err
  fails pgrep -x 'pgbm-fit|nmt-step' -r DRST
  start "$@"; ends 0 ${pids[@]}; grep -q resumed host0/out
}

test_boosting_ends_in_the_same_bytes_after_a_cut_link_and_a_killed_rank() {
  on_hosts 2
  FIT+=' --n-estimators 2500 --max-leaves 4 --max-bin 16 --report-every 700'
  disturbed progress $FIT --model model --checkpoint
  $FIT --model alone >/dev/null; cmp host0/model alone; test ! -e host1/model
}

test_translation_ends_in_the_same_bits_after_a_cut_link_and_a_killed_rank() {
  on_hosts 2
  STEP+=' --after 1500u --save-freq 300u --disp-freq 400u'
  disturbed '"event":"update' $STEP --model model.safetensors
  start $STEP --model calm.safetensors; ends 0 ${pids[@]}; cmp host0/{calm,model}.safetensors
}

test_nodes_need_a_secret_and_may_each_hold_a_shard() {
  on_hosts 3
  FIT="${FIT/credit.csv/part\{rank\}.csv} --n-estimators 5 --model model"
  for k in 0 1 2; do { head -n 1 credit.csv; tail -n +2 credit.csv | sed -n "$((k * 1500 + 1)),$((k * 1500 + 1500))p"; } >host$k/part$k.csv; done
  MUSTER_SECRET='' start $FIT; ends 2 ${pids[@]}; say 'need a secret' host?/job.err
  start $FIT; ends 0 ${pids[@]}
  ${FIT/part\{rank\}/credit} >/dev/null; cmp model host0/model
}

test_a_search_on_own_mongod_runs_its_budget_after_a_cut_link_and_a_killed_node() {
  on_hosts 3
  on 0 mongod --bind_ip 10.77.0.1 --nounixsocket --dbpath . --logpath log --wiredTigerCacheSizeGB 0.25 >/dev/null &
  shows 'Waiting for connections' host0/log
  export MUSTER_STORE=mongodb://10.77.0.1
  echo '{"space": {"x": {"type": "int", "low": 1, "high": 12}}, "optimizer": {"params": {"max_trials": 12}}}' >study.json
  search() { on $1 setsid tpe-node ../study.json --lease 3 --patience 2 -- sh -c 'echo {trial} >>began; until [ -e ../go ]; do sleep 0.05; done; echo {x}' >host$1/out 2>host$1/job.err & pids[$1]=$!; }
  search 1; search 2; shows . host1/began; shows . host2/began
  link 1 down; kill -KILL -- -${pids[2]}; touch go
  ends 1 ${pids[1]}; link 1 up
  search 1; search 2; ends 0 ${pids[@]}
  (on 2 tpe-study trials) | grep '"state":"complete"' | grep -o '"loss":[0-9]*' | cut -d: -f2 | sort -n | cmp - <(seq 12)
}

test_hosts_of_one_name_train_or_are_refused_for_it() {
  on_hosts 2
  # shellcheck disable=SC2016 # The inner shell expands it.
  start sh -c 'hostname twin; exec "$@"' - $FIT --n-estimators 2 --model model
  if [[ $(allreduce --mpi-library) == *'Open MPI v5'* ]]; then
    ends 2 ${pids[@]}; say 'both have the host name "twin"' host?/job.err
  else
    ends 0 ${pids[@]}; test -s host0/model
  fi
}
