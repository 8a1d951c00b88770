# Rank 2 of a PyTorch script gets a NaN in its batch at step 30. The run fails with nonfinite-gradient, which names the rank and the step.
kind: command
name: ddp drill nan
nodes: 2
ranks_per_node: 2
on_nonfinite: fail
workdir: .
command: [python, drill.py, nan, --rank, "2"]
