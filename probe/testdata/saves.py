"""Takes five steps and saves in several ways. It prints how long it made each checkpoint take, at least, by step."""

from __future__ import annotations

import importlib.util
import io
import json
import os
import pickle
import tempfile
import time
from typing import Any

import torch

PAUSE = 0.05


class Slow:
    def __reduce__(self) -> Any:
        time.sleep(PAUSE)
        return int, ()


model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
folder = tempfile.mkdtemp()
path = os.path.join(folder, "saved")
least = {}
torch.save(model.state_dict(), path)  # Before training, it is no checkpoint.
for step in range(1, 6):
    model(torch.ones(1, 2)).sum().backward()
    optimizer.step()
    if step == 1:
        torch.save(Slow(), io.BytesIO())
        pickle.dumps(model.weight)
    if step == 2:
        torch.save(Slow(), path)
        with open(path, "wb") as file:
            torch.save(Slow(), f=file)
        least[step] = 2 * PAUSE
    if step == 3 and importlib.util.find_spec("safetensors"):
        from safetensors.torch import save_file

        save_file(model.state_dict(), path)
        least[step] = 0
    if step == 4 and not torch.__version__.startswith("1."):
        import torch.distributed.checkpoint as dcp

        dcp.save(model.state_dict(), checkpoint_id=os.path.join(folder, "sharded"))
        least[step] = 0
print(json.dumps(least))
