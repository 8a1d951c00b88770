#!/bin/bash
# The first job of chain.sh. Each task makes one shard.
#SBATCH --job-name=prepare
#SBATCH --nodes=2
#SBATCH --ntasks=2
#SBATCH --time=5

# shellcheck disable=SC2016 # each task expands its own number
srun bash -c 'python fit.py --steps 5 --save "shard-$SLURM_PROCID.json"'
