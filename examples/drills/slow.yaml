# Rank 1 takes 50 ms longer over each step. The run succeeds, with a straggler warning that names the rank.
kind: train
name: drill slow
nodes: 2
ranks_per_node: 2
train:
  model: repeated_mlp
  steps: 60
  inject: {step: 1, rank: 1, fault: slow}
