"""Whether a run in an image sees its GPU."""

from __future__ import annotations

import json
import os

from gpu_cluster import Cluster, Skip

# Apptainer's --nv brings in nvidia-smi and the driver's libraries, so the image needs only glibc and a shell.
SEES_ITS_GPU = (
    'test -e /.singularity.d/libs/libcuda.so.1 && nvidia-smi --id="$CUDA_VISIBLE_DEVICES" --query-gpu=name --format=csv'
)
COMPUTES = "import torch; assert torch.ones(4, device='cuda').sum().item() == 4"


def image(cluster: Cluster) -> str:
    name = os.environ.get("RINGSIDE_TEST_IMAGE")
    if not name:
        raise Skip("RINGSIDE_TEST_IMAGE names no image, such as a .sif of Ubuntu or of PyTorch")
    if "apptainer" not in cluster.node["labels"]:
        raise Skip("the worker has no working Apptainer; see ringside doctor")
    script = f'{SEES_ITS_GPU} && if python3 -c "import torch" 2>/dev/null; then python3 -c "{COMPUTES}"; fi'
    file = cluster.folder / "image.json"
    file.write_text(json.dumps({"kind": "command", "image": name, "command": script}))
    cluster.succeed(["submit", str(file)], 1, built_in=False)
    return "the driver answers for the rank's GPU in the image, and any PyTorch there computes on it"
