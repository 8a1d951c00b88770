# A small model with data parallelism and Adam, on built-in data.
kind: train
nodes: 2
train:
  model: repeated_mlp
  steps: 500
  optimizer: {name: adam, lr: 0.01}
