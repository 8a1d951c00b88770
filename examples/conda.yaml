# A PyTorch script in a conda environment that every node has. Without --no-capture-output, conda holds the output back.
kind: command
nodes: 2
wrapper: [conda, run, --no-capture-output, -n, torch]
workdir: ddp
command: [python, train.py]
