#!/bin/bash
# A sweep of learning rates, two at a time. It needs no GPU, and calls no srun.
#SBATCH --job-name=sweep
#SBATCH --array=0-3%2
#SBATCH --ntasks=1
#SBATCH --mem-per-cpu=500M
#SBATCH --time=10:00
#SBATCH --output=%x_%A_%a.out

rates=(0.001 0.01 0.05 0.1)
rate=${rates[$SLURM_ARRAY_TASK_ID]}
echo "task $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT has the rate $rate"

python fit.py --rate "$rate" --save "fit-$SLURM_ARRAY_TASK_ID.json"
