# shellcheck shell=bash
# Pretend hosts in network namespaces. Source it inside `unshare --net --mount`, where nothing outside can be reached.

# make_hosts N: hosts 0 to N-1 on one switch. Host K has the address 10.77.0.(K+1), the name and the folder hostK, and an
# interface whose name is its own.
make_hosts() {
  local host
  mount -t tmpfs none /run
  ip link add switch type bridge
  ip link set switch up
  for ((host = 0; host < $1; host++)); do
    mkdir -p "host$host"
    ip netns add "host$host"
    ip link add "port$host" type veth peer name "eth$host" netns "host$host"
    ip link set "port$host" master switch up
    ip -n "host$host" address add "10.77.0.$((host + 1))/24" dev "eth$host"
    ip -n "host$host" link set "eth$host" up
    ip -n "host$host" link set lo up
  done
}

# on K COMMAND...: replaces this shell by the command on host K, so run it in the background or in parentheses.
on() {
  cd "host$1" || exit
  # shellcheck disable=SC2016 # The inner shell expands them.
  exec nsenter --net="/run/netns/host$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "host$1" "${@:2}"
}

# link K up|down: at the switch, so that the host hears of nothing.
link() {
  if [[ $2 == up ]]; then ip link set "port$1" master switch; else ip link set "port$1" nomaster; fi
}
