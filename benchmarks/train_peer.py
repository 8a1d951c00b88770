"""PyTorch's side of train_speed.py, on one thread. Its argument is a spec's train block, in JSON."""

import json
import sys
from typing import Any

import torch
import torchvision
import transformers
from training_peer import masked_states, pretraining_loss, time_steps, tuned


class HuggingFaceBERT(torch.nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.model = transformers.BertForPreTraining(transformers.BertConfig(**config))

    def forward(self, batch: Any) -> Any:
        out = self.model.bert(batch["input_ids"], batch["input_mask"], batch["segment_ids"])
        words, sentences = self.model.cls(masked_states(out.last_hidden_state, batch), out.pooler_output)
        return pretraining_loss(words, sentences, batch)


class TorchvisionResNet(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = torchvision.models.resnet18(num_classes=10)

    def forward(self, batch: Any) -> Any:
        return torch.nn.functional.cross_entropy(self.model(batch["inputs"]), batch["labels"])


def main() -> None:
    train = json.loads(sys.argv[1])
    cpu = torch.device("cpu")
    torch.set_num_threads(1)
    usual = HuggingFaceBERT(train["config"]) if train["model"] == "bert" else TorchvisionResNet()
    print(json.dumps({"usual": time_steps(usual, train, cpu, fused=False), "tuned": tuned(train, cpu)}))


if __name__ == "__main__":
    main()
