#!/bin/bash
#SBATCH -N2

record
for signal in USR1 USR2; do
  srun -l bash -c "trap 'echo got $signal; exit 5' $signal; touch ready-$signal-\$SLURM_PROCID; while :; do sleep 0.05; done 2>/dev/null" &
  until [ -e "ready-$signal-0" ] && [ -e "ready-$signal-1" ]; do sleep 0.05; done
  sleep 0.2 # Slurm's srun learns of its tasks a moment after they start
  kill -"$signal" $!
  wait $!
  echo "$signal to srun: $?"
done
kill -KILL $$
