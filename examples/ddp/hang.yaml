# Rank 2 of a PyTorch script stops at step 30. The run gets a hang warning that names the rank and its line.
# After `ringside exec RUN --rank 2 -- touch resume` it goes on, and the warning is withdrawn. Otherwise it fails after hang_timeout.
kind: command
name: ddp drill hang
nodes: 2
ranks_per_node: 2
hang_timeout: 3m
workdir: .
command: [python, drill.py, hang, --rank, "2"]
