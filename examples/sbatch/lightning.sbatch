#!/bin/bash
# Lightning finds its rank, its peers and a port in Slurm's variables.
#SBATCH --job-name=lightning
#SBATCH --nodes=2                # Trainer(num_nodes=...)
#SBATCH --ntasks-per-node=1      # Trainer(devices=...)
#SBATCH --gres=gpu:1
#SBATCH --mem=0
#SBATCH --time=0-02:00:00
#SBATCH --signal=SIGUSR1@90

export PYTHONFAULTHANDLER=1

srun python train_lightning.py --nodes "$SLURM_NNODES" --devices "$SLURM_NTASKS_PER_NODE"
