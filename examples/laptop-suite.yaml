# A suite that passes beside `ringside up`, on the CPU:
#
#   ringside submit examples/laptop-suite.yaml --junit report.xml
kind: bench
name: a ring of checked messages
device: cpu
nodes: 2
bench: {collective: ring}
---
kind: bench
name: all-reduce between two nodes
device: cpu
nodes: 2
bench: {collective: all_reduce, min_bytes: 1K, max_bytes: 4M, factor: 4, iters: 10}
expect:
  - busbw: {size: 4M, min: 0.001}
  - log: {match: "Out of bounds values : 0 OK"}
  - busbw: {size: 4M, min: 100}
    when: {gpu_model: "*H100*", fabric: infiniband}
---
kind: train
name: a small model learns
device: cpu
nodes: 2
train: {model: repeated_mlp, steps: 100}
expect:
  - metric: {name: nonfinite_grads, max: 0}
