# shellcheck shell=bash
# A real Slurm of one node in the current folder. Source it as root inside `unshare --net --pid`, whose end ends it.

start_slurm() {
  local state=$PWD/slurm
  mkdir -p "$state"/{spool,state}
  # Slurm finds no address on a machine that has only loopback.
  ip link set lo up
  ip link add inner type veth peer name outer
  ip address add 10.77.0.1/24 dev inner
  ip link set inner up
  head -c 64 /dev/urandom >"$state/key"
  chmod 600 "$state/key"
  munged --force --key-file "$state/key" --socket "$state/munge" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/seed"
  export SLURM_CONF=$state/slurm.conf
  cat >"$SLURM_CONF" <<CONFIG
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge,cred_expire=5
TmpFS=$state
StateSaveLocation=$state/state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
CONFIG
  slurmctld -c
  slurmd -c
  until [[ $(sinfo --noheader --format %T 2>/dev/null) == idle ]]; do sleep 0.1; done
}
