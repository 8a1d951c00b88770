# Rank 1 stops. The others give up after comm.timeout, and the run fails with collective-timeout.
kind: train
name: drill hang
nodes: 2
comm: {timeout: 5s}
train:
  model: bert_classifier
  inject: {step: 5, rank: 1, fault: hang}
