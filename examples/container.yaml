# The same script in a container. Apptainer passes on the variables and the work folder. Bind the workers' data
# folder too, if it is outside the home folder: RINGSIDE_ARTIFACTS, RINGSIDE_METRICS and the probe lie in it.
kind: command
nodes: 2
ranks_per_node: 8
requires: [{file: /images/torch.sif}]
wrapper: [apptainer, exec, --nv, /images/torch.sif]
workdir: ddp
launch: per_node
command: [torchrun, train.py]
