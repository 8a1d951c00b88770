# A sweep between two other steps. It passes beside `ringside up`, on the CPU:
#
#   ringside submit examples/sweep.yaml
#
# If a step fails, those after it do not start.
kind: command
name: prepare
device: cpu
command: echo "the data is ready"
---
kind: command
name: train
device: cpu
after: [prepare]
matrix: {LR: [0.1, 0.01], START: [1, 2]}
max_parallel: 2
# Gradient descent on x squared. Each run gets its own LR and START.
command: >-
  awk -v lr=$LR -v x=$START 'BEGIN { for (i = 1; i <= 20; i++) { x -= lr * 2 * x; print "step", i, "loss", x * x } }'
---
kind: command
name: report
device: cpu
after: [train]
command: echo "every run of the sweep succeeded"
