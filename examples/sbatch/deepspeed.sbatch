#!/bin/bash
# DeepSpeed's launcher calls srun itself, with a task for each slot of a hostfile that is made from the allocation.
#SBATCH --job-name=deepspeed
#SBATCH --partition=gpu
#SBATCH --account=research
#SBATCH --nodes=2
#SBATCH --ntasks=2
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=1:00:00
#SBATCH --output=%x_%j.log

hostfile=hostfile.$SLURM_JOB_ID
for node in $(scontrol show hostnames); do
  echo "$node slots=$SLURM_GPUS_ON_NODE"
done >"$hostfile"

export MASTER_ADDR=$SLURMD_NODENAME
export MASTER_PORT=${MASTER_PORT:-29520}

deepspeed --launcher slurm --hostfile "$hostfile" --no_ssh_check --master_addr "$MASTER_ADDR" train_deepspeed.py
