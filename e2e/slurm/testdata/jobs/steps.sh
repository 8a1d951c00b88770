#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task 2

record
while read -r options; do
  STEP_NAME="($options)" srun $options record </dev/null
  echo "srun $options: $?"
done <<END
-n1
-n2
-n3
-N2
-N1 -n2
-N2 -n2
-n2 --ntasks-per-node=1
-w node-2
-n1 -w node-2
-N1 -n1 --nodelist=node-[2]
-N1 -n1 -x node-1
-N1 -n1 -r1
-m cyclic
--gpus-per-task=1
-c1
-N1 -n1 --gres=gpu:1
-n9
-N3
-N1 -n1 -w node-3
END
