# The same script in a container. The image may also be a registry's: docker://HOST/PATH:TAG.
kind: command
nodes: 2
ranks_per_node: 8
image: /images/torch.sif
mounts: ["/lustre/datasets:/data:ro"]
workdir: ddp
launch: per_node
command: [torchrun, train.py]
