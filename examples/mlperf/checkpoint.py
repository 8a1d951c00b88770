"""Turns the variables of a pickled TensorFlow BERT into the weights of Hugging Face's BertForPreTraining."""

import json
import re
from pathlib import Path

import numpy as np

from . import Array, BadFile, pickled, some

SUFFIXES = (".tf_pickled", ".pickle", ".pkl")
CONFIG = "bert_config.json"

# A shape is written in the config's keys.
Shape = tuple[str, ...]
VOCABULARY = "vocab_size"
HIDDEN = "hidden_size"
FFN = "intermediate_size"
POSITIONS = "max_position_embeddings"
SEGMENTS = "type_vocab_size"
LAYERS = "num_hidden_layers"
CLASSES = "next-sentence classes"

# The benchmark starts with a fresh optimizer, so a variable with one of these in its name is left out.
OPTIMIZER_STATE = {"adam_m", "adam_v", "LAMB", "LAMB_1", "beta1_power", "beta2_power", "global_step"}

# Applied in order, these make PyTorch's name of TensorFlow's.
RENAMES = (
    (r"layer_(\d+)", r"layer/\1"),
    (r"(kernel|gamma|output_weights)$", "weight"),
    (r"(beta|output_bias)$", "bias"),
    (r"_embeddings$", "_embeddings/weight"),
    (r"/", "."),
)


def dense(name: str, inputs: str, outputs: str) -> dict[str, Shape]:
    return {f"{name}/kernel": (inputs, outputs), f"{name}/bias": (outputs,)}


def layer_norm(name: str) -> dict[str, Shape]:
    return {f"{name}/LayerNorm/gamma": (HIDDEN,), f"{name}/LayerNorm/beta": (HIDDEN,)}


def variables_of(layers: int) -> dict[str, Shape]:
    """Lists a BERT's variables. The decoder has none, since it is tied to the word embeddings."""
    shapes = layer_norm("bert/embeddings")
    shapes["bert/embeddings/word_embeddings"] = (VOCABULARY, HIDDEN)
    shapes["bert/embeddings/position_embeddings"] = (POSITIONS, HIDDEN)
    shapes["bert/embeddings/token_type_embeddings"] = (SEGMENTS, HIDDEN)
    for i in range(layers):
        layer = f"bert/encoder/layer_{i}"
        for part in ("self/query", "self/key", "self/value", "output/dense"):
            shapes |= dense(f"{layer}/attention/{part}", HIDDEN, HIDDEN)
        shapes |= layer_norm(f"{layer}/attention/output")
        shapes |= dense(f"{layer}/intermediate/dense", HIDDEN, FFN)
        shapes |= dense(f"{layer}/output/dense", FFN, HIDDEN)
        shapes |= layer_norm(f"{layer}/output")
    shapes |= dense("bert/pooler/dense", HIDDEN, HIDDEN)
    shapes |= dense("cls/predictions/transform/dense", HIDDEN, HIDDEN)
    shapes |= layer_norm("cls/predictions/transform")
    shapes["cls/predictions/output_bias"] = (VOCABULARY,)
    shapes["cls/seq_relationship/output_weights"] = (CLASSES, HIDDEN)  # unlike a kernel, as PyTorch has it
    shapes["cls/seq_relationship/output_bias"] = (CLASSES,)
    return shapes


def torch_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def read_config(path: Path) -> dict[str, int]:
    """Returns the sizes that a config states, and none if there is no such file."""
    try:
        config = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise BadFile(f"is beside a {CONFIG} that is not JSON: {error}") from error
    if not isinstance(config, dict):
        raise BadFile(f"is beside a {CONFIG} that is not a JSON object")
    sizes = {key: config[key] for key in (VOCABULARY, HIDDEN, FFN, POSITIONS, SEGMENTS, LAYERS) if key in config}
    for key, size in sizes.items():
        if type(size) is not int or size < 1:
            raise BadFile(f"is beside a {CONFIG} whose {key} is {json.dumps(size)}, not a positive integer")
    return sizes


class Sizes:
    """The model's sizes. One that the config does not state is that of the first variable to have it."""

    def __init__(self, config: dict[str, int]) -> None:
        self.known = {key: (size, CONFIG) for key, size in config.items()}
        self.known[CLASSES] = (2, "every BERT")

    def check(self, name: str, have: tuple[int, ...], want: Shape) -> None:
        problem = f"has {name} with shape {list(have)}, not [{', '.join(want)}]"
        if len(have) != len(want):
            raise BadFile(problem)
        for i, key in enumerate(want):
            wanted, origin = self.known.setdefault(key, (have[i], name))
            if have[i] != wanted:
                raise BadFile(f"{problem}: {origin} has {wanted} for {key}")


def count_layers(names: set[str]) -> int:
    return len({name.split("/")[2] for name in names if name.startswith("bert/encoder/layer_")})


def check_names(have: set[str], want: set[str], model: str) -> None:
    problems = []
    if missing := sorted(want - have):
        problems.append(f"lacks {some(missing)}")
    if extra := sorted(have - want):
        problems.append(f"has the unknown {some([repr(name) for name in extra])}")
    if problems:
        raise BadFile(f"is not {model}: it {', and '.join(problems)}")


def load(path: Path) -> dict[str, Array]:
    """Returns float32 weights, with PyTorch's names and shapes."""
    config = read_config(path.with_name(CONFIG))
    variables = pickled.load(path)
    names = {name for name in variables if OPTIMIZER_STATE.isdisjoint(name.split("/"))}
    layers = config.get(LAYERS, max(count_layers(names), 1))
    shapes = variables_of(layers)
    check_names(names, set(shapes), f"the {layers}-layer BERT of {CONFIG}" if LAYERS in config else "a whole BERT")
    sizes = Sizes(config)
    weights = {}
    for name, shape in shapes.items():
        values = variables.pop(name).floats(name)
        sizes.check(name, values.shape, shape)
        weight = np.ascontiguousarray(values.T if name.endswith("/kernel") else values, np.float32)
        if not np.isfinite(weight).all():
            raise BadFile(f"has a NaN or an infinity in {name}")
        weights[torch_name(name)] = weight
    return weights
