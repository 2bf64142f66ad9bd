#!/bin/bash
# Start a one-node SLURM on loopback, with its own keys and folders, and submit real jobs to it.
source "$(dirname "$0")/common.sh"

apt_install slurmctld slurmd slurm-client munge
read -r controller_port node_port < <(python -c '
import socket
print(*(server.getsockname()[1] for server in [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]))')

export SLURM_CONF=$scratch/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket,cred_expire=10
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
# Small, so that a few participants need more than one array.
MaxArraySize=2
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=32000
PartitionName=main Nodes=node Default=YES
PartitionName=other Nodes=node
CONF

daemons=()
start() {
    "$@" >"$scratch/$1.log" 2>&1 &
    daemons+=($!)
}
wait_for() {
    for _ in {1..120}; do
        "$@" && return
        sleep 0.5
    done
    tail -n 20 "$scratch"/*.log
    return 1
}
is_idle() { [[ $(sinfo --noheader --partition main --format %t) == idle ]]; }
clean_up() {
    scancel --me && wait_for is_idle
    kill "${daemons[@]}"
    wait
}

mungekey --create --keyfile "$scratch/munge.key"
start munged --foreground --force --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
    --pid-file "$scratch/munged.pid" --seed-file "$scratch/munge.seed"
wait_for test -S "$scratch/munge.socket"
mkdir "$scratch/state" "$scratch/spool"
start slurmctld -D
start slurmd -D -N node
wait_for is_idle

SMORE_TEST_SLURM=1 pytest -q --durations=2 tests/cluster/test_real_slurm.py
