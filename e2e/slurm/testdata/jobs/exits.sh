#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2

step() {
  srun "$@"
  echo "srun $*: $?"
}

record
step sh -c 'exit $SLURM_PROCID'
step sh -c 'if [ $SLURM_PROCID = 0 ]; then touch failed; exit 3; fi; until [ -e failed ]; do sleep 0.05; done; sleep 0.2; echo survived'
step sh -c '[ $SLURM_PROCID != 2 ] || kill -KILL $$'
step sh -c '[ $SLURM_PROCID != 2 ] || kill -TERM $$; exit 200'
step --kill-on-bad-exit=1 sh -c '[ $SLURM_PROCID != 1 ] || { sleep 0.3; exit 3; }; exec sleep 1000'
step --wait=1 sh -c '[ $SLURM_PROCID = 1 ] || exec sleep 1000'
step no-such-program
step /etc/passwd
step --no-such-option true 2>/dev/null
step
exit 7
