"""Finds the names of parameters. Without DDP it searches the heap, so it is for use once, after a NaN."""

from __future__ import annotations

import gc
import itertools
import re
from typing import Any, Iterable

import torch

from . import signals

# What wrappers add to a name.
WRAPPERS = re.compile(r"\b(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module|_forward_module)\.")


def last_of(ids: set[int], replicas: Iterable[Any]) -> str:
    """Returns the name of the parameter that comes last in its model, which is as a rule the nearest to the loss."""
    # The composable replicate gives DDP a mere list.
    known = [replica.module for replica in replicas if not isinstance(replica.module, torch.nn.ParameterList)]
    return WRAPPERS.sub("", last_in(known, ids) or last_in(outermost(all_modules()), ids))


def last_in(models: list[Any], ids: set[int]) -> str:
    """Of several models that share the parameters, it takes the largest."""
    last = ""
    most = 0
    for model in models:
        parameters = named_parameters(model)
        matches = [name for name, parameter in parameters if id(parameter) in ids]
        if matches and len(parameters) > most:
            last = matches[-1]
            most = len(parameters)
    return last


def outermost(modules: list[Any]) -> list[Any]:
    children = {id(child) for module in modules for child in children_of(module)}
    return [module for module in modules if id(module) not in children]


def children_of(module: Any) -> list[Any]:
    children = vars(module).get("_modules")
    return list(children.values()) if isinstance(children, dict) else []


def named_parameters(module: Any) -> list[tuple[str, Any]]:
    try:
        module = getattr(module, "_orig_mod", module)
        if isinstance(module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
            module = module.module
        return list(torch.nn.Module.named_parameters(module))
    except Exception as error:
        signals.pass_on(error)
        return []  # Some module on the heap is half built, or is changing.


def all_modules() -> list[Any]:
    """Fills a list with all objects, filters it and empties it, in one call that runs no bytecode.

    So no other thread runs meanwhile. One that did would fail if it were building a tuple that the list refers to.
    """
    objects: list[Any] = []
    fill: Iterable[Any] = filter(None, map(objects.extend, itertools.starmap(gc.get_objects, [()])))
    modules = itertools.compress(objects, map(torch.nn.Module.__subclasscheck__, map(type, objects)))
    empty: Iterable[Any] = iter(objects.clear, None)
    return list(itertools.chain(fill, modules, empty))
