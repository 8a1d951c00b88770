# No rank ever updates its weights. ColossalAI's check passes, and parity's update error fails the run.
kind: parity
name: drill skip_update
nodes: 2
train:
  model: bert_classifier
  inject: {step: 1, fault: skip_update}
