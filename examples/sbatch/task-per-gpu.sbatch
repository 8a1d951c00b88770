#!/bin/bash
# One task for each GPU, and no launcher: train_ddp.py takes its rank from SLURM_PROCID.
#SBATCH -J task-per-gpu
#SBATCH -N 2
#SBATCH --ntasks-per-node 2
#SBATCH --gres=gpu:2
#SBATCH -c 1
#SBATCH --mem=2G
#SBATCH -t 30
#SBATCH -o %x.%j.out
#SBATCH -e %x.%j.err
##SBATCH --constraint=a100

set -euo pipefail
cd "$SLURM_SUBMIT_DIR"

MASTER_ADDR=$(scontrol show hostname "$SLURM_NODELIST" | head -n 1)
export MASTER_ADDR
export MASTER_PORT=$((15000 + SLURM_JOBID % 4000))
export WORLD_SIZE=$((SLURM_NNODES * SLURM_NTASKS_PER_NODE))
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

srun --label --kill-on-bad-exit=1 --cpu-bind=none python -u train_ddp.py
