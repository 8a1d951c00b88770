#!/usr/bin/env bash
#SBATCH --job-name=ringside-workers
#SBATCH --exclusive
#
# Lends the nodes of a Slurm allocation to a Ringside server, until the job ends. Arguments go to the workers.
#
#   export RINGSIDE_SERVER=http://head:7464 RINGSIDE_TOKEN=WORKER_TOKEN
#   sbatch --nodes 8 --gpus-per-node 8 deploy/slurm-workers.sbatch --label pool=borrowed
set -euo pipefail
: "${RINGSIDE_SERVER:?export it before sbatch}" "${RINGSIDE_TOKEN:?export the worker token before sbatch}"

# Slurm's own variables are dropped, or ranks' frameworks would take the workers' job for theirs.
# shellcheck disable=SC2016 # each node expands it
srun --ntasks-per-node=1 --cpu-bind=none --export=ALL bash -c '
  node=$SLURMD_NODENAME
  unset "${!SLURM@}"
  exec ringside worker --name "$node" --data "${TMPDIR:-/tmp}/ringside-$UID-$node" "$@"' worker "$@"
