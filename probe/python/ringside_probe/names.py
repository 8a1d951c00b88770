"""Finds the names of parameters. It searches the heap, so it is for use once, after a NaN."""

from __future__ import annotations

import gc
import itertools
import re
from typing import Any, Iterable

import torch

# What wrappers add to a name.
WRAPPERS = re.compile(r"\b(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module|_forward_module)\.")


def last_of(ids: set[int], known: Iterable[Any]) -> str:
    """Returns the name of whichever of the parameters comes last in its model, and so is as a rule nearest to the loss.

    The known modules are searched too, since gc.freeze hides objects.
    """
    modules = [*all_modules(), *known]
    children = {id(child) for module in modules for child in children_of(module)}
    name = ""
    most = 0
    for module in modules:
        if id(module) in children:
            continue
        parameters = named_parameters(module)
        matches = [name for name, parameter in parameters if id(parameter) in ids]
        if matches and len(parameters) > most:
            name = matches[-1]
            most = len(parameters)
    return WRAPPERS.sub("", name)


def children_of(module: Any) -> list[Any]:
    children = vars(module).get("_modules")
    return list(children.values()) if isinstance(children, dict) else []


def named_parameters(module: Any) -> list[tuple[str, Any]]:
    try:
        module = getattr(module, "_orig_mod", module)
        if isinstance(module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
            module = module.module
        return list(torch.nn.Module.named_parameters(module))
    except Exception:
        return []  # Some module on the heap is half built, or is changing.


def all_modules() -> list[Any]:
    # No bytecode runs while the list of all objects exists. Another thread would fail if it ran then, and was
    # building a tuple that the list refers to.
    objects, copies = itertools.tee(itertools.chain.from_iterable(itertools.starmap(gc.get_objects, [()])))
    return list(itertools.compress(objects, map(torch.nn.Module.__subclasscheck__, map(type, copies))))
