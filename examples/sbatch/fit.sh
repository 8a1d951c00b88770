#!/bin/sh
# Stands in for training in an image that has only a shell. It saves to the folder that it is given.
set -eu

for step in 1 2 3 4 5 6 7 8; do
  echo "step $step loss 0.$((800 / step))"
done
echo "task $SLURM_PROCID of $SLURM_NTASKS ran in $PWD" >"$1/task-$SLURM_PROCID.txt"
