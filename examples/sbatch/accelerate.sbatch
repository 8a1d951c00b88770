#!/bin/bash
# One `accelerate launch` on each node. The command is a string, so that each task expands its own rank.
#SBATCH --job-name=accelerate
#SBATCH -D .
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1
#SBATCH --time=01:00:00
#SBATCH --output=%x-%j.out

set -e

main_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

launcher="accelerate launch --multi_gpu \
  --num_machines $SLURM_NNODES \
  --num_processes $((SLURM_NNODES * SLURM_GPUS_ON_NODE)) \
  --machine_rank \$SLURM_PROCID \
  --main_process_ip $main_node \
  --main_process_port 29510 \
  --mixed_precision no --dynamo_backend no"

srun --wait=60 --kill-on-bad-exit=1 --jobid "$SLURM_JOB_ID" bash -c "$launcher train_accelerate.py" 2>&1 | tee train.log
exit "${PIPESTATUS[0]}"
