# Rank 1 exits at step 25. A second attempt resumes from the checkpoint of step 20, and the run succeeds.
kind: train
name: drill crash
nodes: 2
max_restarts: 1
train:
  model: bert_classifier
  checkpoint_every: 10
  inject: {step: 25, rank: 1, fault: crash}
