# shellcheck shell=bash
# Writes three ids into `pids`: its own, a child's that ignores SIGTERM, and an orphan's in another session.
(trap '' TERM; exec sleep 600) &
echo $! >>pids
(setsid sleep 600 & echo $! >>pids)
echo $$ >>pids
exec sleep 600
