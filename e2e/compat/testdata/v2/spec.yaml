kind: train
ranks_per_node: 2
train: {model: repeated_mlp, steps: 4, zero: 1, checkpoint_every: 2, optimizer: {name: adam, lr: 0.01}}
expect:
  - metric: {name: loss, max: 10}
