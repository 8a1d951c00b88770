# Rank 1's gradient is left out of every reduction. The loss still falls, and parity's gradient error fails the run.
kind: parity
name: drill drop_grad
nodes: 2
ranks_per_node: 2
train:
  model: bert_classifier
  inject: {step: 1, rank: 1, fault: drop_grad}
