"""Gives a Hugging Face BERT's weights the names and shapes that they have in MLPerf's TensorFlow checkpoint."""

import numpy as np

HEADS = {
    "cls.predictions.bias": "cls/predictions/output_bias",
    "cls.seq_relationship.weight": "cls/seq_relationship/output_weights",
    "cls.seq_relationship.bias": "cls/seq_relationship/output_bias",
}


def variable(name, weight):
    if name in HEADS:
        return HEADS[name], weight
    scope, _, kind = name.replace("layer.", "layer_").replace(".", "/").rpartition("/")
    if scope.endswith("_embeddings"):
        return scope, weight
    if scope.endswith("LayerNorm"):
        return scope + ("/gamma" if kind == "weight" else "/beta"), weight
    if kind == "weight":
        return scope + "/kernel", weight.T.copy()
    return scope + "/bias", weight


def variables(weights):
    """Leaves out the tied decoder, and adds an optimizer's state."""
    named = dict(variable(name, weight) for name, weight in weights.items() if ".decoder." not in name)
    slots = {f"{name}/{slot}": np.ones_like(value) for name, value in named.items() for slot in ("adam_m", "adam_v")}
    return {**named, **slots, "global_step": np.int64(28252)}
