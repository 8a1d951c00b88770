# ResNet-18 with SGD, a warm-up and cosine decay, on built-in images: 4 epochs of 64 steps.
# For CIFAR-10, name the folder of its binary version, whose 50,000 rows make 390 steps an epoch:
#   --set train.data.path=/data/cifar-10-batches-bin --set train.eval.path=/data/cifar-10-batches-bin --set train.steps=1560
kind: train
name: resnet18 cosine
nodes: 2
train:
  model: resnet18
  batch_size: 64
  steps: 256
  optimizer: {name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.0001}
  schedule: {name: warmup_cosine, warmup_epochs: 1, t_max: 4}
  eval: {every_samples: 8192}
