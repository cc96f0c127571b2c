#!/usr/bin/env bash
# Run a command against a temporary single-node Slurm cluster on loopback, to test profiles/slurm:
#
#   sudo scripts/local-slurm.sh .venv/bin/snakemake --profile profiles/slurm --slurm-status-command squeue \
#     --cores "$(nproc)" --configfile config/quick.yaml
#
# As on a real cluster, a job is confined to the CPUs that it reserved. There is no accounting, hence squeue.
# It needs root and Debian's slurm-wlm, munge and iproute2. The daemons and the command run in separate
# namespaces, so they have no external network access, and the daemons terminate when the command exits.
set -euo pipefail

if [ $$ != 1 ]; then
  exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi

# Snakemake's plugin clears SLURM_CONF, so the config must be at its default path. This mount is private.
state_dir=/etc/slurm
mount -t tmpfs -o mode=755 tmpfs "$state_dir"
hostname localhost
ip link set lo up
# Slurm's name resolution ignores a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

cat >"$state_dir/slurm.conf" <<EOF
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state_dir/munge.socket
StateSaveLocation=$state_dir/controller
SlurmdSpoolDir=$state_dir/node
SlurmctldPidFile=$state_dir/controller.pid
SlurmdPidFile=$state_dir/node.pid
SlurmctldLogFile=$state_dir/controller.log
SlurmdLogFile=$state_dir/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1100)}' /proc/meminfo)
PartitionName=main Nodes=localhost Default=YES State=UP
EOF

mungekey --create --keyfile "$state_dir/munge.key"
munged --force --key-file "$state_dir/munge.key" --socket "$state_dir/munge.socket" --pid-file "$state_dir/munge.pid" \
  --log-file "$state_dir/munge.log" --seed-file "$state_dir/munge.seed"
slurmctld
slurmd -N localhost
for _ in $(seq 30); do
  [ "$(sinfo --noheader --format %t)" = idle ] && break
  sleep 1
done
[ "$(sinfo --noheader --format %t)" = idle ] || { tail -n 20 "$state_dir"/*.log >&2; exit 1; }

"$@"
