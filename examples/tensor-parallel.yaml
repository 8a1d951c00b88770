# BERT's layers split over the two ranks of each node, and data parallelism across the nodes, checked against the whole model.
kind: parity
name: tensor parallel
nodes: 2
ranks_per_node: 2
train: {model: bert_classifier, tensor_parallel: 2, zero: 1}
