#!/bin/bash
#SBATCH -N2 -n2

# Neither step ends before the other has started. The second takes the node that the first left free.
srun --exact -N1 -n1 sh -c 'record; touch first; until [ -e second ]; do sleep 0.05; done' &
until [ -e first ]; do sleep 0.05; done
srun --overlap -N1 -n1 -w node-1 record
srun --exact -N1 -n1 sh -c 'record; touch second' &
wait
