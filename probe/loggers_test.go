package probe_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/wire"
)

func loggersPython(t *testing.T) string {
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	prefix := testenv.NeedDir(t, "RINGSIDE_TEST_LOGGERS_PYTHON", "a Python with wandb and MLflow")
	t.Parallel()
	return filepath.Join(prefix, "bin", "python")
}

// The script's own tests cover steps, nested values, the offline and disabled modes, and MLflow's client.
func TestCallsOfWandbAndMLflowBecomeRecords(t *testing.T) {
	observe(t, loggersPython(t), "logger_calls.py")
}

func TestLoggedTensorsAreReadWithoutWaiting(t *testing.T) {
	withEachPython(t, func(t *testing.T, python string) {
		observe(t, python, "logged_tensors.py")
	})
}

func TestLoggingInACompiledFunctionGivesTheSameGraphsWithTheProbe(t *testing.T) {
	python := loggersPython(t)
	ways := []string{"disabled"} // Dynamo traces only this one without a break.
	if testenv.Full() {
		ways = append(ways, "offline", "mlflow")
	}
	want, _ := runScript(t, nil, python, "compiled_logging.py", ways...)
	if got := observe(t, python, "compiled_logging.py", ways...).stdout; !bytes.Equal(got, want) {
		t.Errorf("with the probe it printed\n%s\nand without it\n%s", got, want)
	}
}

func TestAnUnknownLibraryAndLostValuesAreReportedAndTheScriptGoesOn(t *testing.T) {
	b := newBareProbe(t)
	b.python = pythonIn(t, "RINGSIDE_TEST_OLD_PYTHON")
	if err := os.Remove(filepath.Join(b.dir, "torch.py")); err != nil {
		t.Fatal(err)
	}
	output := b.run(`
import sys, types
sys.modules["wandb.sdk.wandb_run"] = wandb = types.ModuleType("wandb")
wandb.Run = type("Run", (), {"_log": lambda *_: "logged"})
sys.modules["mlflow.tracking.client"] = types.ModuleType("mlflow")
import torch
run = wandb.Run()
circle = {}
circle.update(dict.fromkeys("abcdefgh", circle))
print(run._log({"huge": 10**400, "loss": 1}), run._log(circle), run._log({"last": 2}, None, False))
`, wire.ProbeLoggedVariable+"=logged")
	if want := "logged logged logged\n"; output != want {
		t.Errorf("got the output %q, want %q", output, want)
	}
	off := b.onlyState().Off
	if len(off) != 2 || !strings.Contains(off["mlflow"], "MlflowClient") || !strings.Contains(off["logged"], "huge could not be read") {
		t.Errorf("got %q, want MLflow's part off, and the loss of a value", off)
	}
	records := decodeLines[wire.Logged](t, contentsOf(t, filepath.Join(b.dir, "logged")))
	if len(records) != 2 || records[0].Values["loss"] != 1 || records[1].Values["last"] != 2 {
		t.Errorf("got %+v, want the loss, and the value that was not committed before the exit", records)
	}
}
