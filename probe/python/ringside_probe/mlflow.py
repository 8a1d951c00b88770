"""Takes what a script passes to mlflow.log_metric and log_metrics, or to an MlflowClient.

A script may have imported those functions by name before the probe started, so the hooks are on what they call.
"""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from . import logged
from .parts import Part

SOURCE = "mlflow"
CLIENT = "mlflow.tracking.client"
FLUENT = "mlflow.tracking.fluent"
# These log the machine's load by a clock of their own, and a run's values once more for each model that is saved.
NOT_THE_SCRIPTS = {"mlflow.system_metrics.system_metrics_monitor", "mlflow.models.model"}

# lacks_step says that the thread's call of log_metric or log_metrics has no step. MLflow puts all such values at step 0.
call = threading.local()


def install(part: Part) -> None:
    def hook_client() -> None:
        client = sys.modules[CLIENT].MlflowClient
        logged.hook(part, client, "log_metric", before_metric)
        logged.hook(part, client, "log_batch", before_batch)
        logged.hook(part, client, "get_run", before_finding_run)

    def hook_fluent() -> None:
        logged.hook(part, sys.modules[FLUENT], "_get_or_start_run", before_finding_run)

    part.after_import(CLIENT, hook_client)
    part.after_import(FLUENT, hook_fluent)


def before_finding_run(*_: Any, **__: Any) -> None:
    """log_metric and log_metrics do this first, before they replace a missing step with 0."""
    frame = logged.caller()
    if is_fluent_log(frame):
        call.lacks_step = frame.f_locals.get("step") is None


def is_fluent_log(frame: FrameType) -> bool:
    """After a graph break, torch.compile goes on in a function with a longer name."""
    return "log_metric" in frame.f_code.co_name and frame.f_globals.get("__name__") == FLUENT


def before_metric(
    client: Any,
    run_id: Any = None,
    key: Any = None,
    value: Any = None,
    timestamp: Any = None,
    step: Any = None,
    *_: Any,
    **__: Any,
) -> None:
    take([(key, value, step)])


def before_batch(client: Any, run_id: Any = None, metrics: Any = (), *_: Any, **__: Any) -> None:
    if isinstance(metrics, (list, tuple)) and metrics:
        take([(metric.key, metric.value, metric.step) for metric in metrics if hasattr(metric, "key")])


def take(metrics: list[tuple[Any, Any, Any]]) -> None:
    """Takes names, values and steps."""
    frame = logged.caller()
    lacks_step = vars(call).pop("lacks_step", False) and is_fluent_log(frame)
    if is_mlflows_own(frame):
        return
    by_step: dict[int | None, dict[str, Any]] = {}
    for name, value, given in metrics:
        if not isinstance(name, str):
            continue  # MLflow refuses it.
        step = None if lacks_step else logged.as_step(given)
        by_step.setdefault(step, {})[name] = value
    for step, values in by_step.items():
        logged.record(SOURCE, step, logged.read(values), counted=step is None)


def is_mlflows_own(frame: FrameType | None) -> bool:
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module in NOT_THE_SCRIPTS:
            return True
        frame = frame.f_back if module.startswith("mlflow.") else None
    return False
