"""A training loop under Accelerate."""

import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator(cpu=not torch.cuda.is_available())
print(f"rank {accelerator.process_index} of {accelerator.num_processes} is ready", flush=True)

torch.manual_seed(accelerator.process_index)
model = nn.Linear(16, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
for step in range(1, 21):
    inputs = torch.randn(64, 16, device=accelerator.device)
    loss = nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()
    if accelerator.is_main_process:
        print(f"step {step} loss {loss.item():.5f}")

accelerator.free_memory()
del model  # It would keep gloo's threads alive, and one that runs while Python exits can abort the process.
accelerator.end_training()
