# shellcheck shell=bash
# One command on each node, all on loopback.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

export UCX_TLS=$OVER_TCP UCX_NET_DEVICES=lo
P="--MASTER_PORT $PORT"
# node K COMMAND...: starts a node.
node() { "${@:2}" >$1.out 2>$1.err & pids[$1]=$!; }

test_the_seeds_lines_give_the_bytes_of_one_process_in_any_order() {
  FIT+=' --n-estimators 8 --model model'
  $FIT >/dev/null; mv model alone
  $FIT -p 3 -b gloo -d cpu >out 2>err
  cmp model alone; rm model; grep -q '"ranks":3' out; say 'MPI carries' err
  for k in 3 1 0 2; do node $k $FIT -n 4 -nr $k --MASTER_ADDR 127.0.0.1 $P; done
  ends 0 ${pids[@]}; cmp model alone; rm model; grep -q '"ranks":4' 0.out; test ! -s 1.out -a ! -s 1.err
  # A setting for one host must not keep the nodes apart.
  export OMPI_MCA_btl=self,vader
  node 0 $FIT --nodes 2 --processes 2 -b mpi $P; node 1 $FIT -n 2 -nr=1 $P
  ends 0 ${pids[0]} ${pids[1]}
  cmp model alone; grep -q '"ranks":3' 0.out
}

# Ranks on a network divide the features, and split leaves ahead of their turn.
test_every_kind_of_tree_is_the_same_across_a_network() {
  cut -d, -f5,14 credit.csv >narrow.csv
  awk -F, -v OFS=, '{ print $5, $5, $3, $5, $14 }' credit.csv | sed '1s/Age,Age,Home,Age/a,b,Home,c/' >ties.csv
  same() {
    pgbm-fit --target Price --threads 1 --variance leaves --n-estimators 20 "$@" --model alone >/dev/null
    for k in 0 1; do node $k pgbm-fit --target Price --threads 1 --variance leaves --n-estimators 20 "$@" --model model -n 2 -nr $k $P; done
    ends 0 ${pids[@]}; cmp model alone
  }
  same --train narrow.csv --max-bin 16 --max-leaves 5
  same --train ties.csv --max-bin 16 --max-leaves 12
  same --train credit.csv --max-leaves 200 --min-data-in-leaf 40 --loss gamma --bagging-fraction 0.7 --feature-fraction 0.5 --monotone-constraints Amount=1
}

test_translation_takes_the_long_forms() {
  $STEP --after 3u --model alone.safetensors >/dev/null
  for k in 1 0; do node $k $STEP --after 3u --model $k/model.safetensors --nodes 2 --nr $k --backend mpi --device cpu -n 0.5 $P; done
  ends 0 ${pids[@]}; grep -q '"ranks":2' 0.out
  tensor-cat compare alone.safetensors 0/model.safetensors --atol 1e-4 >/dev/null
  echo 'learn-rate: 0.5' >other.yml
  node 0 $STEP --after 1u --nodes 2 $P; node 1 $STEP --after 1u -c other.yml --nodes 2 --nr 1 $P
  ends 2 ${pids[@]}; say 'learn-rate is 0.5 on rank 1, but 0.01 on rank 0' 0.err 1.err
}

test_every_node_names_what_keeps_them_apart() {
  FIT+=" --model model $P"
  all_say() { ends $1 ${pids[@]}; say "$2" $(printf '%s.err ' ${!pids[@]}); pids=(); }
  node 0 $FIT -n 3; node 1 $FIT -n 3 -nr 1; node 2 $FIT -n 3 -nr 1
  all_say 2 'two nodes have --nr 1'
  node 0 $FIT -n 2; node 1 $FIT -n 2
  all_say 2 'two nodes have --nr 0'
  node 0 $FIT -n 2; node 1 $FIT -n 3 -nr 1
  all_say 2 'node 1 has --nodes 3, but node 0 has 2'
  node 0 $FIT -n 2 --learning-rate 0.10 --seed 1; node 1 $FIT -n 2 -nr 1 --learning-rate 0.1 --seed 2
  all_say 2 'seed is 2 on rank 1, but 1 on rank 0'
  sed 1s/Debt/Debit/ credit.csv >other.csv
  node 0 $FIT -n 2; node 1 ${FIT/credit/other} -n 2 -nr 1
  all_say 2 'has a column "Debt", and rank 1.s has none'
  node 0 $FIT -n 2; node 1 ${FIT/credit/absent} -n 2 -nr 1
  all_say 2 'node 1: absent.csv'
  version=$(pgbm-fit --version | cut -d' ' -f2)
  sed "s/${version//./\\.}/${version//[0-9]/9}/g" "$(command -v pgbm-fit)" >later; chmod +x later
  node 0 $FIT -n 2; node 1 ./later ${FIT#pgbm-fit} -n 2 -nr 1
  all_say 2 "node 1 runs pgbm-fit ${version//[0-9]/9}"
  node 1 $FIT -n 4 -nr 1; node 0 env MUSTER_START_TIMEOUT=3 $FIT -n 4
  all_say 1 'node 2, 3 has not come'
  node 1 env MUSTER_START_TIMEOUT=1 $FIT -n 2 -nr 1
  all_say 1 'node 0 has not answered'
  node 0 $FIT -n 2 -nr 2
  all_say 2 'nodes count from 0'
  test ! -e model
}

test_a_node_with_another_secret_is_turned_away_and_the_job_goes_on() {
  FIT+=" --n-estimators 2 --model model -n 2 $P"
  node 0 env MUSTER_SECRET=walnut $FIT
  node 1 env MUSTER_SECRET=almond $FIT -nr 1
  ends 2 ${pids[1]}; say 'another secret' 1.err
  mkdir -p config/muster; printf 'walnut\r\n' >config/muster/secret
  node 1 $FIT -nr 1
  ends 0 ${pids[@]}; test -s model
}

test_a_signal_to_any_node_saves_and_a_killed_node_ends_the_rest() {
  FIT+=" --n-estimators 1000000 --max-leaves 4 --model model -n 2 $P"
  start() { rm -f 0.out; for k in 0 1; do node $k env WHOSE=$k $FIT -nr $k; done; shows progress 0.out; }
  start
  # Each rank has its own node's environment.
  [[ $(for rank in $(ranks_of ${pids[0]}; ranks_of ${pids[1]}); do grep -z ^WHOSE= /proc/$rank/environ; done | sort -z | xargs -0) == 'WHOSE=0 WHOSE=1' ]]
  node 2 $FIT -nr 1; ends 2 ${pids[2]}; say 'runs already' 2.err
  kill -TERM ${pids[1]}; ends 75 ${pids[0]} ${pids[1]}; say 'trees saved' 0.err
  start; grep -q resumed 0.out
  ranks=$(ranks_of ${pids[0]}); test -n "$ranks"
  kill -KILL ${pids[0]}; ends 1 ${pids[1]}; say 'lost node 0' 1.err
  while ps -o stat= -p $ranks | grep -qv Z; do sleep 0.02; done
}
