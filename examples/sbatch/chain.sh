#!/usr/bin/env bash
# Submits three jobs, each of which waits for the one before to succeed. Run it in this folder.
set -euo pipefail

prepare=$(sbatch --parsable prepare.sbatch)
sweep=$(sbatch --dependency=afterok:"$prepare" array.sbatch | awk '{print $4}')
sbatch --dependency=afterok:"$sweep" --job-name=report --output=report.txt --wrap 'cat shard-*.json fit-*.json'
