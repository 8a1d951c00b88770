#!/bin/bash -l
#SBATCH -J streams
#SBATCH -N2 --ntasks-per-node=2
#SBATCH -o %x-%j-%N.out
#SBATCH -e %x-%J-%u.err

"$RECORD"
printf 'argument [%s]\n' "$@"
echo "the script's error" >&2
srun sh -c 'echo "out $SLURM_PROCID"; echo "error $SLURM_PROCID" >&2'
srun -l sh -c 'printf "a line\nno newline"; echo error >&2'
echo "captured $(srun -N1 -n1 -w node-2 hostname --ip-address)"
srun hostname | sort | uniq -c >hosts.txt
echo input | srun -l cat
srun -o 'task-%j-%s-%3t-%n-%N-%%.txt' sh -c 'echo "file $SLURM_PROCID"'
srun -n2 -o shared.txt -e errors.txt sh -c 'echo "shared $SLURM_PROCID"; echo error >&2'
srun -n2 --chdir=/usr pwd
srun -N1 -n1 -w node-2 head -c 300000 /dev/zero | cksum
scontrol show hostname 'gpu[08-10],login'
scontrol show hostlist gpu1,gpu2,gpu4
