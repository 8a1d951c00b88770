"""Calls the real wandb and MLflow in their many ways, and checks the records that the probe writes.

Both are imported, and their functions are taken by name, before torch starts the probe.
"""

import gc
import json
import os
import types
import unittest
import weakref
from unittest import mock

import mlflow
import numpy
import wandb
from mlflow import log_metric, log_metrics
from mlflow.entities import Metric

wandb.init(mode="disabled")
early_log = wandb.log

import torch


class LoggerTest(unittest.TestCase):
    def setUp(self):
        self.file = self.enterContext(open(os.environ["RINGSIDE_PROBE_LOGGED"], "a+"))

    def points(self):
        """Returns the new points of each name."""
        points = {}
        for record in map(json.loads, self.file):
            self.assertEqual(record["source"], self.source)
            for name, value in record["values"].items():
                points.setdefault(name, []).append((record.get("step"), value))
        return points


class WandbCalls:
    source = "wandb"

    @classmethod
    def setUpClass(cls):
        wandb.finish()
        cls.started = wandb.init(mode=cls.mode, settings=wandb.Settings(silent=True, console="off"))
        cls.addClassCleanup(wandb.finish)

    def setUp(self):
        super().setUp()
        wandb.log({"mark": 0})
        self.next = self.points()["mark"][0][0] + 1

    def test_calls_without_a_step_are_counted(self):
        wandb.log({"loss": 3})
        self.started.log(data={"loss": 2.5, "accuracy": 0.1})
        step = self.next
        self.assertEqual(self.points(), {"loss": [(step, 3), (step + 1, 2.5)], "accuracy": [(step + 1, 0.1)]})

    def test_a_given_step_holds_and_the_count_goes_on_from_it(self):
        step = self.next + 10
        wandb.log({"a": 1}, step=step)
        wandb.log({"b": 2}, step, True)
        wandb.log({"c": 3})
        self.assertEqual(self.points(), {"a": [(step, 1)], "b": [(step, 2)], "c": [(step + 1, 3)]})

    def test_values_that_are_not_committed_share_the_step_of_the_next(self):
        wandb.log({"a": 0, "b": 2}, commit=False)
        wandb.log({"a": 1})
        wandb.log({"a": 3}, commit=False)
        wandb.log({"b": 4, "global_step": 700})
        self.assertEqual(self.points(), {"a": [(self.next, 1), (700, 3)], "b": [(self.next, 2), (700, 4)]})

    def test_a_key_states_the_step(self):
        for key in ("global_step", "train/global_step", "trainer/global_step", "step", "iter"):
            wandb.log({"loss": 1, key: numpy.int64(50)})
            self.assertEqual(self.points(), {"loss": [(50, 1)]}, key)
        wandb.log({"time/step": 2})
        self.assertEqual(self.points(), {"time/step": [(self.next + 5, 2)]})

    def test_nested_keys_are_joined_and_only_numbers_are_taken(self):
        others = {"text": "1", "flag": True, "list": [1], "row": torch.ones(2), "bins": wandb.Histogram([1, 2])}
        wandb.log({"val": {"loss": torch.tensor(0.5), "top": {"5": numpy.float32(2)}}, "x": float("nan"), **others})
        step = self.next
        self.assertEqual(self.points(), {"val.loss": [(step, 0.5)], "val.top.5": [(step, 2)], "x": [(step, "NaN")]})

    def test_the_scripts_dictionary_is_neither_changed_nor_kept(self):
        data = {"loss": torch.ones(1, requires_grad=True).sum(), "global_step": 3}
        loss = weakref.ref(data["loss"])
        wandb.log(data, commit=False)
        self.assertEqual(list(data), ["loss", "global_step"])
        del data
        wandb.log({"loss": 0})  # A disabled run keeps the last value.
        gc.collect()
        self.assertIsNone(loss())

    def test_the_summary_is_no_series(self):
        self.started.summary.update({"best": 1})
        self.assertEqual(self.points(), {})


class OfflineWandbTest(WandbCalls, LoggerTest):
    mode = "offline"

    def test_wandbs_own_errors_reach_the_script(self):
        with self.assertRaisesRegex(TypeError, "must be passed a dictionary"):
            wandb.log(5)


class DisabledWandbTest(WandbCalls, LoggerTest):
    mode = "disabled"

    def test_a_function_from_before_the_probe_started(self):
        early_log({"loss": 1}, step=4)
        self.assertEqual(self.points(), {"loss": [(4, 1)]})

    def test_the_summary_takes_any_keyword(self):
        self.started.summary.update(summary=1, self=2)
        self.assertEqual(self.started.summary["self"], 2)

    def test_thousands_of_names_come_in_lines_that_the_worker_reads(self):
        wandb.log({f"{i:0200}": i for i in range(6000)})
        start = self.file.tell()
        self.assertLess(max(map(len, self.file.readlines())), 1_000_000)
        self.file.seek(start)
        self.assertEqual(self.points(), {f"{i:0200}": [(self.next, i)] for i in range(6000)})


def save_empty_model(path, mlflow_model):
    os.makedirs(path)
    mlflow_model.save(os.path.join(path, "MLmodel"))


class MlflowTest(LoggerTest):
    source = "mlflow"

    def setUp(self):
        super().setUp()
        self.run_id = self.enterContext(mlflow.start_run()).info.run_id

    def test_functions_from_before_the_probe_started(self):
        log_metric("loss", torch.tensor(2.0), step=0)
        log_metric("loss", 1.5, 0)
        log_metrics({"loss": 1, "top1": float("inf")}, step=7)
        self.assertEqual(self.points(), {"loss": [(0, 2), (0, 1.5), (7, 1)], "top1": [(7, "+Inf")]})
        self.assertEqual(mlflow.get_run(self.run_id).data.metrics["loss"], 1)

    def test_values_without_a_step_are_not_put_at_step_0(self):
        for value in (5, 6):
            mlflow.log_metric("a", value)
            mlflow.log_metrics({"b": value}, run_id=self.run_id)
            mlflow.MlflowClient().log_metric(self.run_id, "c", value)
        self.assertEqual(self.points(), dict.fromkeys("abc", [(None, 5), (None, 6)]))  # noqa: RUF024

    def test_the_clients_forms(self):
        client = mlflow.MlflowClient()
        client.log_metric(run_id=self.run_id, key="d", value=1, step=3, synchronous=False).wait()
        client.log_batch(self.run_id, [Metric("d", 2, 0, 4), Metric("d", 3, 0, 5), Metric("e", 4, 0, 4)])
        mlflow.log_params({"layers": 12})
        self.assertEqual(self.points(), {"d": [(3, 1), (4, 2), (5, 3)], "e": [(4, 4)]})

    def test_the_machines_load_is_not_the_scripts(self):
        from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

        SystemMetricsMonitor(self.run_id).publish_metrics({"cpu": 5})
        self.assertIn("system/cpu", mlflow.get_run(self.run_id).data.metrics)
        self.assertEqual(self.points(), {})

    def test_saving_a_model_does_not_repeat_values(self):
        log_metric("g", 1, step=0)
        flavor = types.SimpleNamespace(__name__="flavor", save_model=save_empty_model)
        need_pandas = mock.Mock(_load_serving_input_example=lambda *_: None)
        with mock.patch.dict(
            "sys.modules", {f"mlflow.models.{name}": need_pandas for name in ("utils", "display_utils")}
        ):
            mlflow.models.Model.log(None, flavor, name="model")
        self.assertEqual(len(mlflow.MlflowClient().get_metric_history(self.run_id, "g")), 2)
        self.assertEqual(self.points(), {"g": [(0, 1)]})

    def test_mlflows_own_errors_reach_the_script(self):
        with self.assertRaises(mlflow.MlflowException):
            log_metric("f", "text")


if __name__ == "__main__":
    unittest.main()
