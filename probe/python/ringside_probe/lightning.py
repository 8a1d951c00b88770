"""Takes what a LightningModule passes to self.log, in every step, whichever loggers and progress bar it has.

It reads the values that Lightning has already reduced. Asking for them could start a collective, or wait for a GPU.
"""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any, Callable

from . import logged
from .parts import Part

SOURCE = "lightning"
# Each package has its own copy of the code.
PACKAGES = ("lightning.pytorch", "pytorch_lightning")
MODULE = "trainer.connectors.logger_connector.logger_connector"

# The tensor last taken for each name, as a weak reference. Lightning offers one until the script logs the next.
taken: dict[tuple[str, bool], Callable[[], Any]] = {}


def install(part: Part) -> None:
    for package in PACKAGES:
        module = f"{package}.{MODULE}"
        part.after_import(module, functools.partial(hook_connector, part, module))


def hook_connector(part: Part, name: str) -> None:
    module = sys.modules[name]
    connector = getattr(module, "_LoggerConnector", None) or module.LoggerConnector  # Its name before 2.0.
    logged.hook(part, connector, "update_train_step_metrics", after_training_batch)
    logged.hook(part, connector, "update_train_epoch_metrics", after_training_epoch)
    logged.hook(part, connector, "update_eval_step_metrics", after_evaluation_batch)
    logged.hook(part, connector, "log_eval_end_metrics", after_evaluation)


def after_training_batch(connector: Any, *_: Any, **__: Any) -> None:
    trainer = connector.trainer
    if not is_accumulating(trainer):
        record(steps_before(trainer) + 1, new_values(trainer._results, on_step=True))


def after_training_epoch(connector: Any, *_: Any, **__: Any) -> None:
    trainer = connector.trainer
    # During this call, Lightning has set its count back by one.
    record(steps_before(trainer) + 1, new_values(trainer._results, on_step=False))


def after_evaluation_batch(connector: Any, step: Any = None, *_: Any, **__: Any) -> None:
    """These values have a count of their own, of the batches that have been evaluated."""
    trainer = connector.trainer
    if isinstance(step, int):
        record(step + 1, apart_from_training(trainer, new_values(trainer._results, on_step=True)))


def after_evaluation(connector: Any, metrics: Any = None, *_: Any, **__: Any) -> None:
    trainer = connector.trainer
    if trainer.sanity_checking:
        return
    step = steps_before(trainer)
    if trainer.state.fn == "fit" and not is_accumulating(trainer):
        step += 1  # Lightning counts a step after the validation that follows it.
    values = {**new_values(trainer._results, on_step=False), **(metrics or {})}
    record(step, apart_from_training(trainer, values))


def is_accumulating(trainer: Any) -> bool:
    return bool(trainer.lightning_module.automatic_optimization and trainer.fit_loop._should_accumulate())


def steps_before(trainer: Any) -> int:
    """Unlike global_step, this counts a batch once, however many optimizers it has."""
    return int(trainer.fit_loop.epoch_loop._batches_that_stepped)


def new_values(results: Any, on_step: bool) -> dict[str, Any]:
    """Returns the values of a step or of an epoch that are meant for a logger or the bar, by Lightning's names."""
    values = {}
    for key, metric in results.items():
        meta = metric.meta
        is_due = meta.on_step if on_step else meta.on_epoch
        if not is_due or metric.has_reset or not (meta.logger or meta.prog_bar):
            continue
        value = metric._forward_cache if on_step else metric._computed
        last = taken.get((key, on_step))
        if hasattr(value, "numel") and (last is None or last() is not value):
            taken[key, on_step] = weakref.ref(value)
            values[results._forked_name(metric, on_step)[1]] = value
    return values


def apart_from_training(trainer: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Gives a prefix to the names that training logs too, as it does when both share a function."""
    results = trainer.fit_loop.epoch_loop._results
    names = {metric.meta.forked_name(on_step) for metric in results.values() for on_step in (True, False)}
    names.update(("loss", "loss_step", "loss_epoch"))  # These would be taken for the training loss.
    prefix = "test_" if trainer.testing else "val_"
    return {prefix + name if name in names else name: value for name, value in values.items()}


def record(step: int, values: dict[str, Any]) -> None:
    values.pop("step", None)  # It sets the axis of Lightning's loggers.
    logged.record(SOURCE, max(step, 0), logged.read(values))
