# The lowest bit of one of rank 1's weights flips. The run fails with replica-divergence, and names the rank:
# that takes three or more.
kind: train
name: drill bit_flip
nodes: 2
ranks_per_node: 2
train:
  model: bert_classifier
  inject: {step: 5, rank: 1, fault: bit_flip}
