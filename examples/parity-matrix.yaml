# ColossalAI's test of ZeRO: three models on 1, 2 and 4 ranks, each beside float32 data parallelism.
# Parity's defaults are that test's: 5 Adam steps at 1e-3, and a loss scale of 32.
# For the same matrix in float32, add --set train.precision=fp32.
kind: parity
name: parity repeated_mlp x1
nodes: 1
ranks_per_node: 1
train: {model: repeated_mlp, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity repeated_mlp x2
nodes: 2
ranks_per_node: 1
train: {model: repeated_mlp, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity repeated_mlp x4
nodes: 2
ranks_per_node: 2
train: {model: repeated_mlp, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity bert_classifier x1
nodes: 1
ranks_per_node: 1
train: {model: bert_classifier, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity bert_classifier x2
nodes: 2
ranks_per_node: 1
train: {model: bert_classifier, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity bert_classifier x4
nodes: 2
ranks_per_node: 2
train: {model: bert_classifier, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity resnet18 x1
nodes: 1
ranks_per_node: 1
train: {model: resnet18, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity resnet18 x2
nodes: 2
ranks_per_node: 1
train: {model: resnet18, zero: 3, precision: fp16, activation_checkpointing: true}
---
kind: parity
name: parity resnet18 x4
nodes: 2
ranks_per_node: 2
train: {model: resnet18, zero: 3, precision: fp16, activation_checkpointing: true}
