# All-reduce between two nodes, at each size from 1K to 64M.
kind: bench
nodes: 2
bench:
  collective: all_reduce
  min_bytes: 1K
  max_bytes: 64M
  factor: 2
