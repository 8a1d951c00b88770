# Rank 1 gets a NaN in its gradient. The run fails with nonfinite-gradient, and names the rank, step and tensor.
kind: train
name: drill nan_grad
nodes: 2
train:
  model: bert_classifier
  inject: {step: 5, rank: 1, fault: nan_grad}
