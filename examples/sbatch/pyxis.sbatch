#!/bin/bash
# Each task runs in a container, through pyxis's flags. IMAGE names another image.
#SBATCH --job-name=pyxis
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=00:20:00
#SBATCH --output=%x-%j.out

: "${IMAGE:=docker.io#library/busybox:1.37}"
mkdir -p results

container=(
  --container-image="$IMAGE"
  --container-mounts="$PWD:/workspace:ro,$PWD/results:/results"
  --container-workdir=/workspace
  --no-container-mount-home
)

srun -l --mpi=none "${container[@]}" sh fit.sh /results
