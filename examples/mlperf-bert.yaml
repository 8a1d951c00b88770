# BERT-Large with MLPerf Training's settings for a large batch: LAMB, fp16, and a stop at 72% of masked tokens.
# It needs GPUs, and MLPerf's data and starting checkpoint on storage that the nodes share. From MLPerf's folder,
# which holds phase1/model.ckpt-28252.tf_pickled and hdf5/, this makes all of them:
#   examples/convert_mlperf_hdf5.py bert_data /data/bert
kind: train
name: mlperf bert
nodes: 2
ranks_per_node: 8
device: cuda
max_restarts: 2
train:
  model: bert
  config:
    vocab_size: 30522
    hidden_size: 1024
    num_hidden_layers: 24
    num_attention_heads: 16
    intermediate_size: 4096
    max_position_embeddings: 512
  init: /data/bert/start.safetensors
  data: {path: /data/bert/train}
  eval: {path: /data/bert/eval, every_samples: 175000, target_accuracy: 0.72}
  # This makes 4,096 rows a step. On more ranks, lower grad_accumulation to keep that.
  batch_size: 16
  grad_accumulation: 16
  steps: 820
  optimizer: {name: lamb, lr: 0.00255, betas: [0.71, 0.88], eps: 1e-6, weight_decay: 0}
  schedule: {name: warmup_linear, warmup_steps: 256, start_warmup_step: -76}
  max_grad_norm: 1.0
  zero: 1
  precision: fp16
  loss_scale: {initial: 1048576, interval: 2000}
  exchange_padding: true
  mllog: true
  checkpoint_every: 100
  checkpoint_dir: /data/bert/checkpoints
