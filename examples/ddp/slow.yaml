# From step 30, rank 2 of a PyTorch script takes twice as long. The run succeeds, with a straggler warning that names the rank.
kind: command
name: ddp drill slow
nodes: 2
ranks_per_node: 2
workdir: .
command: [python, drill.py, slow, --rank, "2"]
