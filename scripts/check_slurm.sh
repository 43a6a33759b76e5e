#!/usr/bin/env bash
# Start a Slurm node on loopback, run the two cluster examples and nipype's plugins on it, and
# compare their tables with those of a local run outside the image.
#
#   scripts/check_slurm.sh SCRATCH_DIR ATLAS_DIR
#
# Run it as root after check_container.sh, whose image it finds in SCRATCH_DIR. It needs Debian's
# slurmctld, slurmd, slurm-client and munge besides. The jobs run as `nobody`, who
# must be able to read the project.
set -euo pipefail
# shellcheck source=scripts/checks.sh
source "$(dirname "$0")/checks.sh"
start_check "$@"

image=$scratch/image/sandbox
node=$scratch/slurm
runs=$scratch/slurm-runs
[[ -d $image ]] || fail "$image is missing. Run check_container.sh first."
export SLURM_CONF=$node/slurm.conf

start_node() {
    local host
    host=$(hostname -s)
    mkdir -p "$node"/{state,spool}
    cat >"$SLURM_CONF" <<EOF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$node/munge.sock
StateSaveLocation=$node/state
SlurmdSpoolDir=$node/spool
SlurmctldPidFile=$node/slurmctld.pid
SlurmdPidFile=$node/slurmd.pid
SlurmctldLogFile=$node/slurmctld.log
SlurmdLogFile=$node/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=check Nodes=ALL Default=YES State=UP
EOF
    (umask 077 && head -c 128 /dev/urandom >"$node/munge.key")
    munged --key-file "$node/munge.key" --socket "$node/munge.sock" --pid-file "$node/munged.pid" \
        --log-file "$node/munged.log" --seed-file "$node/munged.seed"
    slurmctld
    slurmd
}

stop_node() {
    local daemon pid
    if [[ -s $node/slurmctld.pid ]]; then
        scancel --partition check || true
        for _ in {1..30}; do
            [[ $(squeue --noheader) ]] || break
            sleep 1
        done
    fi
    for daemon in slurmd slurmctld munged; do
        [[ -s $node/$daemon.pid ]] || continue
        pid=$(<"$node/$daemon.pid")
        kill "$pid" || continue
        timeout 20 tail --pid "$pid" --follow /dev/null || true
    done
}

rm -rf "$node" "$runs"
install -d -o nobody "$runs" "$runs/home"
cd "$runs" # Slurm's logs go here

step "Installing parcelwise outside the image"
[[ -d $scratch/venv ]] || "$image/opt/python/bin/python" -m venv "$scratch/venv"
PATH=$scratch/venv/bin:$PATH
pip install --quiet --no-compile "${project}[dask]" --constraint "$project/requirements/container.txt"

step "Local run"
# As clean an environment as the jobs': the host's OPENBLAS_* settings can change a last digit.
locally=(env --ignore-environment PATH="$PATH" HOME="$HOME" PARCELWISE_ATLAS_DIR="$atlases")
"${locally[@]}" parcelwise "$study" local participant --skip-reports
"${locally[@]}" parcelwise "$study" local group "${group_options[@]}"

step "Participant level as an array"
trap stop_node EXIT
start_node
export APPTAINER_BIND=$atlases:/atlases:ro
as_user=(timeout 1800 "${as_nobody[@]}" HOME="$runs/home" XDG_CACHE_HOME="$runs/cache")
"${as_user[@]}" SBATCH_WAIT=1 PEOPLE_PER_JOB=7 \
    "$project/examples/participant_array.sh" "$image" "$study" cluster --skip-reports ||
    fail "a job failed. Its log is in $runs."

for plugin in Linear MultiProc SLURM; do
    step "Participant level under nipype's $plugin"
    echo "plugin: $plugin" >plugin.yml
    "${locally[@]}" SLURM_CONF="$SLURM_CONF" parcelwise "$study" $plugin participant \
        --skip-reports --use-plugin plugin.yml
    for person in local/sub-*/; do
        diff --recursive "$person" "$plugin/${person#local/}" || fail "$plugin gives other files."
    done
done

step "Group level on dask-jobqueue"
"${as_user[@]}" python "$project/examples/group_jobqueue.py" "$image" "$study" cluster \
    --jobs 2 --cores 1 --memory 1800MB --interface lo "${group_options[@]}"
# Only the workers keep kernels here, and only once they have trained.
[[ $(find "$runs/cache/parcelwise/kernels" -name '*.nbc') ]] || fail "no worker trained."

step "Result"
scontrol --oneliner show jobs | grep -oE '(JobName|JobState)=\S+' | paste - - | sort | uniq -c
compare_outputs local cluster
