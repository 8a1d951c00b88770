#!/bin/bash
# Two minutes before its time limit, the job saves, queues itself again and later resumes.
#SBATCH --job-name=requeue
#SBATCH --nodes=1
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.out

save_and_requeue() {
  echo "time is nearly up"
  kill -USR1 "$step"
  wait "$step"
  scontrol requeue "$SLURM_JOB_ID"
}
trap save_and_requeue USR1

echo "restart ${SLURM_RESTART_COUNT:-0}"

# Bash runs a trap only between commands, or in `wait`.
srun --unbuffered python fit.py --save "checkpoint-$SLURM_JOB_ID.json" "$@" &
step=$!
wait "$step"
