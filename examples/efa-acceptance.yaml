# AWS's three-step acceptance test for two EFA nodes of 8 GPUs, for old and current aws-ofi-nccl plugins:
#
#   ringside submit examples/efa-acceptance.yaml --junit efa.xml
#
# Current plugins choose the EFA settings themselves. For old ones, add
#   --env FI_PROVIDER=efa --env NCCL_PROTO=simple --env NCCL_ALGO=ring
# and, except on p3dn, --env FI_EFA_USE_DEVICE_RDMA=1.
kind: bench
name: "efa 1: a ring on one node"
device: cuda
ranks_per_node: 3
env: {NCCL_DEBUG: INFO, NCCL_SOCKET_IFNAME: ^lo}
bench: {collective: ring}
---
kind: bench
name: "efa 2: transfers between nodes"
device: cuda
nodes: 2
env: {NCCL_DEBUG: INFO, NCCL_SOCKET_IFNAME: ^lo}
bench: {collective: transfer}
expect:
  - log: {match: "Selected [Pp]rovider is efa"}
---
kind: bench
name: "efa 3: all-reduce on every GPU"
device: cuda
nodes: 2
ranks_per_node: 8
env: {NCCL_DEBUG: INFO, NCCL_SOCKET_IFNAME: ^lo}
bench: {collective: all_reduce, min_bytes: 8, max_bytes: 1G, factor: 2, iters: 100}
expect:
  - name: the plugin is loaded
    log: {match: "NET/OFI ((Using|Initializing) aws-ofi-nccl|Running on|Selected)"}
  - name: the provider is EFA
    log: {match: "Selected [Pp]rovider is efa"}
  - name: NCCL uses the plugin
    log: {match: "Using network (AWS )?Libfabric"}
  - name: no rank uses sockets
    log: {absent: "Using network Socket"}
  - name: the topology file is set
    log: {match: "Setting NCCL_TOPO_FILE environment variable to|platform, topology file"}
    when: {instance_type: "p4d*"}
  - name: GPUDirect RDMA is on
    log: {match: 'NET/(AWS )?Libfabric/\d+(\(\d+\))?/GDRDMA'}
    when: {instance_type: "p4d*|p5*|p6*"}
  - busbw: {size: 1G, min: 3}
  # AWS calls these two normal.
  - busbw: {size: 1G, min: 41}
    when: {instance_type: "p4d*"}
  - busbw: {size: 1G, min: 7}
    when: {instance_type: "p3dn*"}
