first=$(sbatch --parsable -J first --wrap 'record; exit 2')
for kind in afterok afternotok afterany; do
  sbatch -J $kind -w node-2 --dependency=$kind:$first --wrap record
done
